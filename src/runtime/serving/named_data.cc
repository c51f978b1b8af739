#include "runtime/serving/named_data.h"

#include <algorithm>

#include "common/base/error.h"
#include "runtime/core/inputs.h"

namespace kiln::serving {

size_t index_of(const std::vector<Anchor>& anchors, std::string_view name, std::string_view role) {
  const auto found = std::ranges::find(anchors, name, &Anchor::name);
  if (found == anchors.end()) {
    fail("the model has no {0} '{1}'; its {0}s are {2}", role, name, quoted_names(anchors));
  }
  return found - anchors.begin();
}

std::vector<Datum> in_order(const std::vector<Anchor>& anchors, const NamedData& inputs) {
  std::vector<Datum> ordered;
  ordered.reserve(anchors.size());
  const Anchor* missing = nullptr;
  size_t found = 0;
  for (const Anchor& anchor : anchors) {
    if (const auto input = inputs.find(anchor.name); input != inputs.end()) {
      ordered.push_back(input->second);
      ++found;
    } else {
      ordered.emplace_back();
      if (!anchor.optional && !missing) missing = &anchor;
    }
  }
  if (found < inputs.size()) {
    for (const auto& input : inputs) index_of(anchors, input.first, "input");
  }
  if (missing) {
    fail("input '{}' is missing; the model's inputs are {}", missing->name, quoted_names(anchors));
  }
  return ordered;
}

Datum without_views(const Datum& datum) {
  const auto kept = [](const Tensor& tensor) {
    if (tensor.size() > 0 && !tensor.data()) fail("a tensor has no data");
    return tensor.is_view() ? tensor.clone() : tensor;
  };
  if (datum.kind() == Kind::kNone) return {};
  if (datum.is_on_device()) return datum.clone();
  if (datum.kind() == Kind::kTensor) return kept(datum.tensor());
  std::vector<Tensor> items;
  for (const Tensor& item : datum.items()) items.push_back(kept(item));
  return {datum.kind(), std::move(items)};
}

}  // namespace kiln::serving
