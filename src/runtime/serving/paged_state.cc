#include "runtime/serving/paged_state.h"

#include <algorithm>
#include <utility>

#include "common/base/convert.h"
#include "common/package/contents.h"
#include "kernels/cpu/cache/pages.h"
#include "runtime/core/inputs.h"
#include "runtime/devices/builtin.h"
#include "runtime/serving/named_data.h"

namespace kiln::serving {
namespace {

bool is_all(const Tensor& tensor, const Tensor::Shape& shape, int64_t value) {
  return tensor.shape() == shape &&
         std::ranges::all_of(to_vector<int64_t>(tensor), [&](int64_t x) { return x == value; });
}

}  // namespace

PagedState::PagedState(Package package)
    : package_(std::move(package)), is_state_(package_.inputs().size()) {}

const Decoder& PagedState::decoder() const { return *contents_of(package_).decoder; }

std::optional<PagedState> PagedState::of(const Package& package,
                                         const std::map<std::string, std::string>& feedback) {
  const std::optional<Decoder>& decoder = contents_of(package).decoder;
  if (!decoder || decoder->appended.empty()) return std::nullopt;
  const std::vector<Anchor>& inputs = package.inputs();
  const std::vector<Anchor>& outputs = package.outputs();
  std::map<std::string, std::string> cache;
  for (const AppendedCache& layer : decoder->appended) {
    cache.insert(
        {{layer.present_keys, layer.past_keys}, {layer.present_values, layer.past_values}});
  }
  const auto tokens = std::ranges::find(inputs, "input_ids", &Anchor::name);
  const auto logits =
      std::ranges::find_if(outputs, [&](const Anchor& each) { return !cache.contains(each.name); });
  if (feedback != cache || outputs.size() != cache.size() + 1 || tokens == inputs.end() ||
      tokens->shape.size() != 2 || logits->shape.size() != 3) {
    return std::nullopt;
  }

  PagedState state(package);
  state.tokens_ = tokens - inputs.begin();
  state.logits_ = logits - outputs.begin();
  for (const AppendedCache& each : decoder->appended) {
    const Layer& layer = state.layers_.emplace_back(Layer{
        index_of(inputs, each.past_keys, "input"), index_of(inputs, each.past_values, "input"),
        index_of(outputs, each.present_keys, "output"), each.slot});
    state.dtype_ = inputs[state.layers_[0].keys].dtype;
    for (const size_t input : {layer.keys, layer.values}) {
      if (inputs[input].dtype != state.dtype_) return std::nullopt;
      state.is_state_[input] = true;
    }
  }
  if (state.dtype_ != DType::kFloat32 && state.dtype_ != DType::kFloat16) return std::nullopt;
  return state;
}

void PagedState::note_run(std::span<const Datum> inputs, std::span<const Datum> outputs) {
  const IntsView tokens = elements_of(inputs[tokens_]).shape;
  length_ = elements_of(inputs[layers_[0].keys]).dim(2) + tokens[1];
  const bool has_grown =
      tokens[1] > 0 && std::ranges::all_of(layers_, [&](const Layer& layer) {
        return std::ranges::equal(elements_of(outputs[layer.present_keys]).shape,
                                  Ints{tokens[0], layer.slot.heads, length_, layer.slot.key_depth});
      });
  batch_ = has_grown ? tokens[0] : 0;
}

bool PagedState::suits(const Anchor& anchor, const Tensor& value) const {
  if (value.dtype() != anchor.dtype || !value.data()) return false;
  if (anchor.name == "input_ids") return value.shape() == Ints{batch_, 1};
  if (anchor.name == "attention_mask") return is_all(value, {batch_, length_ + 1}, 1);
  if (anchor.name == "position_ids") return is_all(value, {batch_, 1}, length_);
  if (anchor.name == "cache_position") return is_all(value, {1}, length_);
  return anchor.name == "use_cache_branch" && is_all(value, {1}, 1);
}

bool PagedState::suits(std::span<const Datum> inputs, const RunOptions& options) const {
  if (batch_ == 0 || length_ >= decoder().context_length || !is_on_host(options)) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind() != (is_state_[i] ? Kind::kNone : Kind::kTensor)) return false;
    if (inputs[i].is_on_device()) return false;
    if (!is_state_[i] && !suits(package_.inputs()[i], inputs[i].tensor())) return false;
  }
  const Anchor& logits = package_.outputs()[logits_];
  return std::ranges::all_of(options.outputs, [&](const auto& given) {
    return given.first == logits.name && given.second.dtype() == logits.dtype &&
           given.second.data() && given.second.shape() == logits_shape();
  });
}

void PagedState::reserve(Row& row, int64_t tokens) {
  while (std::ssize(row.pages) * kPageTokens < tokens)
    row.pages.push_back(row.memory.emplace_back(pool_->take()).get());
}

void PagedState::load(std::span<const Datum> inputs) {
  pool_.emplace(memory_of(decoder().step->partitions.at(0)),
                decoder().cache_width * kPageTokens * element_size(dtype_),
                batch_ * ceil_div(decoder().context_length, kPageTokens));
  std::vector<Row> rows(batch_);
  for (int64_t row = 0; row < batch_; ++row) {
    reserve(rows[row], length_);
    pool_->fill(rows[row].pages, [&](Pages pages) {
      for (const Layer& layer : layers_) {
        cpu::copy_to_pages(layer.slot, inputs[layer.keys].tensor(), inputs[layer.values].tensor(),
                           row, pages);
      }
    });
  }
  rows_ = std::move(rows);
}

std::vector<Datum> PagedState::tensors() const {
  std::vector<Datum> inputs(is_state_.size());
  for (const Layer& layer : layers_) {
    inputs[layer.keys] = Tensor(dtype_, {batch_, layer.slot.heads, length_, layer.slot.key_depth});
    inputs[layer.values] =
        Tensor(dtype_, {batch_, layer.slot.heads, length_, layer.slot.value_depth});
  }
  for (int64_t row = 0; row < batch_; ++row) {
    pool_->read(rows_[row].pages, [&](Pages pages) {
      for (const Layer& layer : layers_) {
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
  Ints wanted;
  for (Row& row : rows_) {
    reserve(row, length_ + 1);
    wanted.push_back(std::ssize(sequences));
    sequences.push_back({.count = 1, .past = length_, .pages = row.pages});
  }
  const Datum operands[] = {to_tensor(Ints(batch_, length_)),
                            to_tensor(to_vector<int64_t>(inputs[tokens_].tensor())),
                            to_tensor(wanted)};
  const Anchor& anchor = package_.outputs()[logits_];
  const Datum result =
      run(operands, {sequences, dtype_, decoder().cache_width, 0, pool_->slabs()}).at(0);
  Tensor logits = converted(result.tensor(), anchor.dtype).reshaped(logits_shape());
  for (const auto& [name, memory] : options.outputs) {
    fill_output_memory(name, memory, std::exchange(logits, memory));
  }
  std::vector<Datum> outputs(package_.outputs().size());
  outputs[logits_] = logits;
  ++length_;
  return outputs;
}

}  // namespace kiln::serving
