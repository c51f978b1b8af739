#include "runtime/serving/decoder_step.h"

#include <algorithm>
#include <utility>

#include "common/base/convert.h"
#include "common/package/contents.h"
#include "runtime/core/inputs.h"
#include "runtime/serving/named_data.h"

namespace kiln::serving {
namespace {

bool is_ones(const Tensor& tensor, const Tensor::Shape& shape) {
  return tensor.shape() == shape &&
         std::ranges::all_of(to_vector<int64_t>(tensor), [](int64_t x) { return x == 1; });
}

bool is_next_token(const std::string& name, const Tensor& value, IntsView pasts) {
  const int64_t rows = std::ssize(pasts);
  const bool are_even = std::ranges::count(pasts, pasts[0]) == rows;
  const auto is_pasts_plus = [&](const Tensor::Shape& shape, int64_t more) {
    return value.shape() == shape &&
           std::ranges::equal(to_vector<int64_t>(value), pasts.first(value.size()), {}, {},
                              [&](int64_t past) { return past + more; });
  };
  if (name == "input_ids") return value.shape() == Ints{rows, 1};
  if (name == "attention_mask") return are_even && is_ones(value, {rows, pasts[0] + 1});
  if (name == "position_ids") return is_pasts_plus({rows, 1}, 0);
  if (name == "write_indices") return is_pasts_plus({rows}, 0);
  if (name == "nonpad_kv_seqlen") return is_pasts_plus({rows}, 1);
  if (name == "cache_position") return are_even && is_pasts_plus({1}, 0);
  return name == "use_cache_branch" && is_ones(value, {1});
}

}  // namespace

DecoderStep::DecoderStep(Package package)
    : package_(std::move(package)), is_cache_(package_.inputs().size()) {}

const Decoder& DecoderStep::decoder() const { return *contents_of(package_).decoder; }

std::map<std::string, std::string> DecoderStep::feedback() const {
  std::map<std::string, std::string> pasts;
  for (const AppendedCache& layer : decoder().appended) {
    pasts.insert(
        {{layer.present_keys, layer.past_keys}, {layer.present_values, layer.past_values}});
  }
  return pasts;
}

std::optional<DecoderStep> DecoderStep::of(const Package& package) {
  const std::optional<Decoder>& decoder = contents_of(package).decoder;
  if (!decoder || !decoder->step || decoder->appended.empty()) return std::nullopt;
  DecoderStep step(package);
  const std::vector<Anchor>& inputs = package.inputs();
  const std::vector<Anchor>& outputs = package.outputs();
  const std::map<std::string, std::string> cache = step.feedback();
  const auto tokens = std::ranges::find(inputs, "input_ids", &Anchor::name);
  const auto logits =
      std::ranges::find_if(outputs, [&](const Anchor& each) { return !cache.contains(each.name); });
  if (outputs.size() != cache.size() + 1 || tokens == inputs.end() || tokens->shape.size() != 2 ||
      logits->shape.size() != 3) {
    return std::nullopt;
  }

  step.tokens_ = tokens - inputs.begin();
  step.logits_ = logits - outputs.begin();
  for (const AppendedCache& each : decoder->appended) {
    const Layer& layer = step.layers_.emplace_back(Layer{
        index_of(inputs, each.past_keys, "input"), index_of(inputs, each.past_values, "input"),
        index_of(outputs, each.present_keys, "output"),
        index_of(outputs, each.present_values, "output"), each.slot});
    step.dtype_ = inputs[step.layers_[0].keys].dtype;
    for (const size_t input : {layer.keys, layer.values}) {
      if (inputs[input].dtype != step.dtype_) return std::nullopt;
      step.is_cache_[input] = true;
    }
  }
  if (step.dtype_ != DType::kFloat32 && step.dtype_ != DType::kFloat16) return std::nullopt;
  return step;
}

bool DecoderStep::continues(std::span<const Datum> inputs, IntsView pasts) const {
  const auto is_position = [&](int64_t past) {
    return past >= 0 && past < decoder().context_length;
  };
  if (pasts.empty() || !std::ranges::all_of(pasts, is_position)) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_cache_[i]) continue;
    if (inputs[i].kind() != Kind::kTensor || inputs[i].is_on_device()) return false;
    const Anchor& anchor = package_.inputs()[i];
    const Tensor& value = inputs[i].tensor();
    if (value.dtype() != anchor.dtype || !value.data() || !is_next_token(anchor.name, value, pasts))
      return false;
  }
  return true;
}

bool DecoderStep::can_deliver(const RunOptions& options, int64_t rows) const {
  const Anchor& anchor = package_.outputs()[logits_];
  const auto given = options.outputs.find(anchor.name);
  if (given == options.outputs.end()) return is_on_host(options);
  const Tensor& memory = given->second;
  return is_on_host(options) && memory.dtype() == anchor.dtype && memory.data() &&
         memory.shape() == logits_shape(rows);
}

std::vector<Datum> DecoderStep::take(std::span<const Datum> inputs, const RunOptions& options,
                                     const RaggedBatch& batch, RunStep run) const {
  Ints positions, wanted;
  for (const RaggedBatch::Sequence& sequence : batch.sequences) {
    wanted.push_back(std::ssize(positions));
    positions.push_back(sequence.past);
  }
  const Datum operands[] = {to_tensor(positions),
                            to_tensor(to_vector<int64_t>(inputs[tokens_].tensor())),
                            to_tensor(wanted)};
  const Anchor& anchor = package_.outputs()[logits_];
  const Datum result = run(operands, batch).at(0);
  Tensor logits =
      converted(result.tensor(), anchor.dtype).reshaped(logits_shape(std::ssize(wanted)));
  if (const auto given = options.outputs.find(anchor.name); given != options.outputs.end())
    fill_output_memory(anchor.name, given->second, std::exchange(logits, given->second));
  std::vector<Datum> outputs(package_.outputs().size());
  outputs[logits_] = logits;
  return outputs;
}

}  // namespace kiln::serving
