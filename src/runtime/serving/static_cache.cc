#include "runtime/serving/static_cache.h"

#include <algorithm>

#include "common/base/convert.h"
#include "common/package/contents.h"
#include "runtime/devices/builtin.h"

namespace kiln::serving {
namespace {

const Tensor* host_tensor(const Datum& datum) {
  const bool is_here = datum.kind() == Kind::kTensor && !datum.is_on_device();
  return is_here && datum.tensor().data() ? &datum.tensor() : nullptr;
}

/// What the request says of its past. Empty if it does not say.
Ints stated_lengths(const DecoderStep& step, std::span<const Datum> inputs) {
  const auto input = [&](std::string_view name) -> const Tensor* {
    const std::vector<Anchor>& anchors = step.package().inputs();
    const auto found = std::ranges::find(anchors, name, &Anchor::name);
    const Tensor* tensor =
        found == anchors.end() ? nullptr : host_tensor(inputs[found - anchors.begin()]);
    return tensor && tensor->dtype() == found->dtype ? tensor : nullptr;
  };
  // A model that scatters is known to ignore the rest of its cache only if it is told the length.
  if (const Tensor* starts = input("write_indices"))
    return input("nonpad_kv_seqlen") ? to_vector<int64_t>(*starts) : Ints();
  const Tensor* mask = input("attention_mask");
  return mask && mask->shape().size() == 2 ? Ints(mask->shape()[0], mask->shape()[1] - 1) : Ints();
}

/// Calls `visit` with the bytes that each head of each row has at its next position.
void for_each_next_entry(std::span<const StaticCache> caches, IntsView lengths, DType dtype,
                         FunctionRef<void(std::span<std::byte>)> visit) {
  for (const StaticCache& cache : caches) {
    for (int64_t head = 0; head < std::ssize(lengths) * cache.slot.heads; ++head) {
      const int64_t entry = head * cache.capacity + lengths[head / cache.slot.heads];
      const size_t keys = cache.slot.key_depth * element_size(dtype);
      const size_t values = cache.slot.value_depth * element_size(dtype);
      visit({cache.keys + entry * keys, keys});
      visit({cache.values + entry * values, values});
    }
  }
}

}  // namespace

std::optional<Ints> static_cache_lengths(const DecoderStep& step, std::span<const Datum> inputs,
                                         const RunOptions& options) {
  const Decoder& decoder = step.decoder();
  if (!decoder.may_be_static || memory_of(decoder.step->partitions.at(0))) return std::nullopt;
  Ints lengths = stated_lengths(step, inputs);
  const int64_t rows = std::ssize(lengths);
  if (!step.continues(inputs, lengths) || !step.can_deliver(options, rows)) return std::nullopt;
  const auto has_room = [&](const DecoderStep::Layer& layer) {
    const Tensor *keys = host_tensor(inputs[layer.keys]),
                 *values = host_tensor(inputs[layer.values]);
    if (!keys || !values || keys->shape().size() != 4) return false;
    const int64_t capacity = keys->shape()[2];
    const auto holds = [&](const Tensor& tensor, int64_t depth) {
      return tensor.dtype() == step.dtype() &&
             tensor.shape() == Ints{rows, layer.slot.heads, capacity, depth};
    };
    return std::ranges::max(lengths) < capacity && holds(*keys, layer.slot.key_depth) &&
           holds(*values, layer.slot.value_depth);
  };
  if (!std::ranges::all_of(step.layers(), has_room)) return std::nullopt;
  return lengths;
}

std::vector<Datum> append_to_static_cache(const DecoderStep& step, std::span<const Datum> inputs,
                                          IntsView lengths, const RunOptions& options,
                                          RunStep run) {
  std::vector<StaticCache> caches;
  for (const DecoderStep::Layer& layer : step.layers()) {
    const TensorView keys = elements_of(inputs[layer.keys]);
    caches.push_back({layer.slot, static_cast<std::byte*>(keys.data),
                      static_cast<std::byte*>(elements_of(inputs[layer.values]).data),
                      keys.dim(2)});
  }
  std::vector<RaggedBatch::Sequence> sequences;
  for (const int64_t past : lengths) sequences.push_back({.count = 1, .past = past});

  std::vector<std::byte> overwritten;
  for_each_next_entry(caches, lengths, step.dtype(), [&](std::span<std::byte> entry) {
    overwritten.insert(overwritten.end(), entry.begin(), entry.end());
  });
  std::vector<Datum> outputs;
  try {
    outputs = step.take(inputs, options,
                        {.sequences = sequences,
                         .dtype = step.dtype(),
                         .width = step.decoder().cache_width,
                         .static_caches = caches},
                        run);
  } catch (...) {
    auto saved = overwritten.begin();
    for_each_next_entry(caches, lengths, step.dtype(), [&](std::span<std::byte> entry) {
      saved = std::ranges::copy_n(saved, std::ssize(entry), entry.begin()).in;
    });
    throw;
  }
  for (const DecoderStep::Layer& layer : step.layers()) {
    outputs[layer.present_keys] = inputs[layer.keys];
    outputs[layer.present_values] = inputs[layer.values];
  }
  return outputs;
}

}  // namespace kiln::serving
