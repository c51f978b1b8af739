// How a `Batcher` reads a package's anchors. What it does with requests is in batcher.cc.

#include <algorithm>

#include "common/base/convert.h"
#include "runtime/serving/batcher.h"
#include "runtime/serving/output_sizes.h"

namespace kiln::serving {
namespace {

constexpr int64_t kDefaultMaxRows = 32;
constexpr int64_t kDefaultRaggedRows = 1024;
constexpr int64_t kDefaultMaxTokens = 2048;

std::string_view role(const Anchor& anchor) {
  return anchor.direction == Anchor::Direction::kInput ? "input" : "output";
}

void require_tensor(const Anchor& anchor) {
  if (anchor.kind == Kind::kTensor && !anchor.optional) return;
  fail("{} '{}' is not a plain tensor", role(anchor), anchor.name);
}

/// The position of the one axis that matches, or -1 if none does.
template <class Matches>
int only_axis(const Anchor& anchor, const Matches& matches) {
  if (std::ranges::count_if(anchor.shape, matches) > 1) {
    fail("more than one axis of {} '{}' could be the batch axis; give its position", role(anchor),
         anchor.name);
  }
  const auto found = std::ranges::find_if(anchor.shape, matches);
  return found == anchor.shape.end() ? -1 : static_cast<int>(found - anchor.shape.begin());
}

Tensor padding_value(const Anchor& input, double value) {
  const DType dtype = input.dtype;
  if (!is_real(dtype)) {
    fail("input '{}' is {}, which a number cannot pad", input.name, dtype_name(dtype));
  }
  Tensor element = to_tensor(std::vector{value}, dtype);
  if (!is_float(dtype) && to_vector<double>(element)[0] != value) {
    fail("input '{}' is {}, which cannot hold the padding {}", input.name, dtype_name(dtype),
         value);
  }
  return element;
}

}  // namespace

Batcher::Batcher(const Batching& options, Package package,
                 std::span<const std::optional<Datum>> frozen)
    : package_(std::move(package)) {
  const std::vector<Anchor>& inputs = package_.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!frozen[i]) require_tensor(inputs[i]);
    inputs_.push_back({.anchor = inputs[i],
                       .lengths = std::vector(inputs[i].shape.size(), kNone),
                       .is_frozen = frozen[i].has_value()});
  }
  for (const Anchor& output : package_.outputs()) {
    require_tensor(output);
    if (output.rank_varies) {
      fail("the rank of output '{}' varies, so a request's would depend on the others in its batch",
           output.name);
    }
    outputs_.push_back({.anchor = output, .lengths = std::vector(output.shape.size(), kNone)});
  }

  if (const int* position = std::get_if<int>(&options.axis)) {
    find_axis_by_position(*position);
  } else {
    find_axis_by_name(std::get<std::string>(options.axis));
  }
  for (const Layout& output : outputs_) {
    if (output.batch_axis != kNone) continue;
    fail("output '{}' has no batch axis, so it cannot be divided among the requests",
         output.anchor.name);
  }
  for (Layout& input : inputs_) {
    if (input.batch_axis == kNone) continue;
    Axis& axis = input.anchor.shape[input.batch_axis];
    if (!axis.mixed_by.empty()) {
      fail(
          "{} combines the rows along axis {} of input '{}', so the requests in a batch would "
          "change one another's answers; serve this model with replicas and no batching",
          axis.mixed_by, input.batch_axis, input.anchor.name);
    }
    axis = {Axis::kDynamic, axis.name.empty() ? "batch" : axis.name};
  }
  set_max_tokens(options.max_tokens);
  set_max_rows(options.max_size);
  set_padding(options.padding);
  if (!padded_axes_.empty()) plan_trimming();
}

void Batcher::find_axis_by_name(const std::string& name) {
  const auto is_named = [&](const Axis& axis) { return !name.empty() && axis.name == name; };
  bool is_found = false;
  for (Layout& input : inputs_) {
    input.batch_axis = only_axis(input.anchor, is_named);
    if (input.batch_axis == kNone) continue;
    if (input.is_frozen) fail("input '{}' is frozen, but has the batch axis", input.anchor.name);
    fixed_rows_ = input.anchor.shape[input.batch_axis].size;
    is_found = true;
  }
  if (!is_found) fail("no input has an axis '{}'; give a name that one has, or a position", name);

  // Once an axis is fixed, only its size tells it apart in the outputs.
  for (Layout& output : outputs_) {
    output.batch_axis = only_axis(output.anchor, [&](const Axis& axis) {
      return fixed_rows_ == Axis::kDynamic ? is_named(axis) : axis.size == fixed_rows_;
    });
  }
}

void Batcher::find_axis_by_position(int position) {
  const auto size_at_position = [&](const Layout& layout) -> std::optional<int64_t> {
    if (position < 0 || position >= std::ssize(layout.anchor.shape)) return std::nullopt;
    return layout.anchor.shape[position].size;
  };
  if (!outputs_.empty()) fixed_rows_ = size_at_position(outputs_[0]).value_or(Axis::kDynamic);
  bool is_found = false;
  for (Layout& input : inputs_) {
    if (input.is_frozen || size_at_position(input) != fixed_rows_) continue;
    input.batch_axis = position;
    is_found = true;
  }
  if (!is_found) fail("no input has an axis {} that matches the first output's", position);
  for (Layout& output : outputs_) {
    if (size_at_position(output) == fixed_rows_) output.batch_axis = position;
  }
}

void Batcher::set_max_tokens(int64_t wanted) {
  const auto mask = std::ranges::find_if(
      inputs_, [](const Layout& input) { return input.anchor.is_padding_mask; });
  if (mask == inputs_.end()) {
    if (wanted != 0) fail("max_tokens needs a package that was compiled with a padding mask");
    return;
  }
  if (mask->batch_axis != 0)
    fail("the batch axis must be the first of the padding mask '{}'", mask->anchor.name);
  max_tokens_ = wanted != 0 ? wanted : kDefaultMaxTokens;
  if (max_tokens_ < 1) fail("max_tokens must be at least 1, not {}", max_tokens_);
}

void Batcher::set_max_rows(int64_t wanted) {
  const int64_t usual = max_tokens_ > 0 ? kDefaultRaggedRows : kDefaultMaxRows;
  const bool is_fixed = fixed_rows_ != Axis::kDynamic;
  max_rows_ = wanted != 0 ? wanted : is_fixed ? fixed_rows_ : usual;
  if (max_rows_ < 1) fail("max_size must be at least 1, not {}", max_rows_);
  if (is_fixed && max_rows_ > fixed_rows_) {
    fail("max_size is {}, but the package's batch is fixed at {}", max_rows_, fixed_rows_);
  }
}

void Batcher::set_padding(std::map<std::string, double> padding) {
  for (const Layout& input : inputs_) {
    if (!input.anchor.is_padded) continue;
    const double value = padding.try_emplace(input.anchor.name, 0).first->second;
    if (input.anchor.is_padding_mask && value != 0)
      fail("the padding mask '{}' can be padded only with 0", input.anchor.name);
  }
  for (const auto& entry : padding) {
    const std::string& name = entry.first;
    const auto input = std::ranges::find_if(
        inputs_, [&](const Layout& layout) { return layout.anchor.name == name; });
    if (input == inputs_.end() || input->batch_axis == kNone) {
      fail("'{}' has a padding value, but is not an input with the batch axis", name);
    }
    input->padding = padding_value(input->anchor, entry.second);
    for (int i = 0; i < std::ssize(input->anchor.shape); ++i) {
      const Axis& axis = input->anchor.shape[i];
      const bool is_padded = i != input->batch_axis && axis.size == Axis::kDynamic;
      if (is_padded && std::ranges::count(padded_axes_, axis.name) == 0) {
        padded_axes_.push_back(axis.name);
      }
    }
  }
}

void Batcher::plan_trimming() {
  static_assert(kNone == TracedSize::kNoLength);
  std::vector<TracedShape> shapes;
  for (Layout& input : inputs_) {
    TracedShape& shape = shapes.emplace_back();
    for (int i = 0; i < std::ssize(input.anchor.shape); ++i) {
      const Axis& axis = input.anchor.shape[i];
      const auto padded = std::ranges::find(padded_axes_, axis.name);
      if (i != input.batch_axis && axis.size == Axis::kDynamic && padded != padded_axes_.end()) {
        input.lengths[i] = static_cast<int>(padded - padded_axes_.begin());
      }
      shape.push_back({1, input.lengths[i]});
    }
  }

  shapes = trace_output_sizes(contents_of(package_), std::move(shapes));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Layout& output = outputs_[i];
    for (int axis = 0; axis < std::ssize(output.lengths); ++axis) {
      if (axis == output.batch_axis) continue;
      output.lengths[axis] = shapes[i].at(axis).length;
      if (output.lengths[axis] != TracedSize::kUnknown) continue;
      fail(
          "axis {} of output '{}' has the size '{}', so padding could not be trimmed from it; "
          "declare no padding, and requests are grouped by shape",
          axis, output.anchor.name, output.anchor.shape[axis].name);
    }
  }
}

}  // namespace kiln::serving
