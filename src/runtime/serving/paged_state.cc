#include "runtime/serving/paged_state.h"

#include <algorithm>
#include <utility>

#include "common/package/contents.h"
#include "kernels/cpu/cache/pages.h"
#include "runtime/devices/builtin.h"

namespace kiln::serving {

using Layer = DecoderStep::Layer;

void PagedState::note_run(std::span<const Datum> inputs, std::span<const Datum> outputs) {
  const IntsView tokens = elements_of(inputs[step_.tokens_input()]).shape;
  length_ = elements_of(inputs[step_.layers()[0].keys]).dim(2) + tokens[1];
  const bool has_grown =
      tokens[1] > 0 && std::ranges::all_of(step_.layers(), [&](const Layer& layer) {
        return std::ranges::equal(elements_of(outputs[layer.present_keys]).shape,
                                  Ints{tokens[0], layer.slot.heads, length_, layer.slot.key_depth});
      });
  batch_ = has_grown ? tokens[0] : 0;
}

bool PagedState::suits(std::span<const Datum> inputs, const RunOptions& options) const {
  return step_.continues(inputs, Ints(batch_, length_)) && step_.can_deliver(options, batch_);
}

void PagedState::reserve(Row& row, int64_t tokens) {
  while (std::ssize(row.pages) * kPageTokens < tokens)
    row.pages.push_back(row.memory.emplace_back(pool_->take()).get());
}

void PagedState::load(std::span<const Datum> inputs) {
  pool_.emplace(memory_of(step_.decoder().step->partitions.at(0)),
                step_.decoder().cache_width * kPageTokens * element_size(step_.dtype()),
                batch_ * ceil_div(step_.decoder().context_length, kPageTokens));
  std::vector<Row> rows(batch_);
  for (int64_t row = 0; row < batch_; ++row) {
    reserve(rows[row], length_);
    pool_->fill(rows[row].pages, [&](Pages pages) {
      for (const Layer& layer : step_.layers()) {
        cpu::copy_to_pages(layer.slot, inputs[layer.keys].tensor(), inputs[layer.values].tensor(),
                           row, pages);
      }
    });
  }
  rows_ = std::move(rows);
}

std::vector<Datum> PagedState::tensors() const {
  std::vector<Datum> inputs(step_.package().inputs().size());
  for (const Layer& layer : step_.layers()) {
    inputs[layer.keys] =
        Tensor(step_.dtype(), {batch_, layer.slot.heads, length_, layer.slot.key_depth});
    inputs[layer.values] =
        Tensor(step_.dtype(), {batch_, layer.slot.heads, length_, layer.slot.value_depth});
  }
  for (int64_t row = 0; row < batch_; ++row) {
    pool_->read(rows_[row].pages, [&](Pages pages) {
      for (const Layer& layer : step_.layers()) {
        Tensor keys = inputs[layer.keys].tensor(), values = inputs[layer.values].tensor();
        cpu::copy_from_pages(layer.slot, pages, row, keys, values);
      }
    });
  }
  return inputs;
}

std::vector<Datum> PagedState::step(std::span<const Datum> inputs, const RunOptions& options,
                                    RunStep run) {
  std::vector<RaggedBatch::Sequence> sequences;
  for (Row& row : rows_) {
    reserve(row, length_ + 1);
    sequences.push_back({.count = 1, .past = length_, .pages = row.pages});
  }
  std::vector<Datum> outputs =
      step_.take(inputs, options,
                 {sequences, step_.dtype(), step_.decoder().cache_width, 0, pool_->slabs()}, run);
  ++length_;
  return outputs;
}

}  // namespace kiln::serving
