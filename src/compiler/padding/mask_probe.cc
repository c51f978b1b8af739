#include "compiler/padding/mask_probe.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "common/base/convert.h"
#include "compiler/ir/structure.h"

namespace kiln::padding {
namespace {

constexpr int64_t kPatterns = 3;
constexpr int64_t kSampleLength = 8;

Tensor sample_mask(int64_t rows, int64_t length, int64_t first_pattern, DType dtype) {
  Ints flags;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < length; ++i) {
      const bool is_real[kPatterns] = {2 * i < length, 2 * i >= length - 1, i % 3 != 1};
      flags.push_back(is_real[(first_pattern + row) % kPatterns]);
    }
  }
  return to_tensor(flags, dtype).reshaped({rows, length});
}

}  // namespace

bool MaskProbe::reads_other_inputs(Value x) const {
  std::unordered_set<const Node*> seen;
  for (Values pending = {x}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value || value == mask_ || value.is_invariant()) continue;
    const Node& node = value.node();
    if (node.op().as<Input>()) return true;
    if (seen.insert(&node).second)
      pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
  }
  return false;
}

bool MaskProbe::holds(Value condition) const {
  if (reads_other_inputs(condition)) return false;
  std::unique_ptr<Graph> part = clone_part({mask_}, {condition});
  // The other inputs are there for their sizes alone.
  std::vector<Tensor> inputs;
  size_t mask_index = 0;
  for (const Value input : part->inputs()) {
    if (!input.type().is_tensor() || input.dtype() == DType::kString) return false;
    Ints shape;
    for (const Dim& dim : input.shape()) {
      shape.push_back(dim.constant().value_or(dim == mask_.dim(1) ? kSampleLength : 1));
    }
    if (input.name() == mask_.name()) mask_index = inputs.size();
    Tensor& zeros = inputs.emplace_back(input.dtype(), shape);
    std::memset(zeros.data(), 0, zeros.byte_size());
  }
  const Evaluate evaluate = compile_(std::move(part));
  const Ints shape = inputs[mask_index].shape();
  for (int64_t pattern = 0; pattern < kPatterns; ++pattern) {
    inputs[mask_index] = sample_mask(shape[0], shape[1], pattern, mask_.dtype());
    if (std::ranges::count(to_vector<int64_t>(evaluate(inputs).at(0)), 0) > 0) return false;
  }
  return true;
}

}  // namespace kiln::padding
