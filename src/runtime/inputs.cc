#include "runtime/inputs.h"

#include <algorithm>
#include <array>

#include "base/shape.h"

namespace kiln {
namespace {

std::string_view kind_name(Kind kind) {
  static constexpr std::array kNames = {"a tensor", "a sequence", "a map", "a sequence of maps",
                                        "nothing"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string expected_shape(const Anchor& anchor) {
  std::string text;
  for (const Axis& axis : anchor.shape) {
    text += text.empty() ? "" : ", ";
    text += axis.size == Axis::kDynamic ? axis.name : std::to_string(axis.size);
  }
  return "[" + text + "]";
}

void check_elements(const Anchor& anchor, const Tensor& tensor, DType expected) {
  if (tensor.dtype() != expected) {
    fail("input '{}' has type {}, but the model expects {}", anchor.name,
         dtype_name(tensor.dtype()), dtype_name(expected));
  }
  if (tensor.size() > 0 && !tensor.data()) fail("input '{}' has no data", anchor.name);
}

void check_shape(const Anchor& anchor, const Tensor& tensor) {
  const auto fits = [](const Axis& axis, int64_t size) {
    return axis.size == Axis::kDynamic || axis.size == size;
  };
  if (std::ranges::equal(anchor.shape, tensor.shape(), fits)) return;
  fail("input '{}' has shape {}, but the model expects {}", anchor.name, shape_text(tensor.shape()),
       expected_shape(anchor));
}

}  // namespace

void check_input(const Anchor& anchor, const Datum& datum) {
  if (datum.kind() == Kind::kNone && anchor.optional) return;
  if (datum.kind() != anchor.kind) {
    fail("input '{}' is {}, but the model expects {}", anchor.name, kind_name(datum.kind()),
         kind_name(anchor.kind));
  }
  if (anchor.kind == Kind::kTensor) {
    check_elements(anchor, datum.tensor(), anchor.dtype);
    if (!anchor.optional) check_shape(anchor, datum.tensor());
  } else if (anchor.kind == Kind::kSequence) {
    for (const Tensor& item : datum.items()) check_elements(anchor, item, anchor.dtype);
  } else {
    check_elements(anchor, datum.items()[0], anchor.key_dtype);
    check_elements(anchor, datum.items()[1], anchor.dtype);
  }
}

std::string quoted_names(const std::vector<Anchor>& anchors) {
  std::string text;
  for (const Anchor& anchor : anchors) text += (text.empty() ? "'" : ", '") + anchor.name + "'";
  return text.empty() ? "none" : text;
}

}  // namespace kiln
