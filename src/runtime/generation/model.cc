#include "runtime/generation/model.h"

#include <algorithm>

#include "common/base/convert.h"
#include "kernels/cpu/cache/pages.h"
#include "runtime/core/core_turn.h"
#include "runtime/core/inputs.h"
#include "runtime/devices/builtin.h"

namespace kiln::generation {
namespace {

const Decoder& decoder_of(const Package& package) {
  const std::optional<Decoder>& decoder = contents_of(package).decoder;
  if (!decoder) {
    fail(
        "the package cannot generate, since it has no key-value cache; compile a decoder that was "
        "exported with its past keys and values");
  }
  if (!decoder->step) fail("the package cannot generate: {}", decoder->refusal);
  if (decoder->cache_width < 1) fail("the package's decoder is malformed");
  return *decoder;
}

DType checked_cache_type(DType dtype) {
  if (dtype != DType::kFloat32 && dtype != DType::kFloat16) {
    fail("the cache's type must be float32 or float16, not {}", dtype_name(dtype));
  }
  return dtype;
}

std::vector<Datum> run_main(const LoadedPackage& loaded, std::span<const Datum> inputs,
                            const RunControl& control = {}) {
  return loaded.run(contents_of(loaded.package()).main_program(), inputs, control);
}

Tensor vector_of(std::span<const int64_t> values) {
  return Tensor::view(DType::kInt64, {std::ssize(values)}, values.data());
}

}  // namespace

Model::Model(const Package& package, const GeneratorOptions& options)
    : package_(package),
      decoder_(decoder_of(package_)),
      cache_dtype_(checked_cache_type(options.cache_type.value_or(decoder_.cache_dtype))),
      shares_cores_(options.shares_cores),
      step_(std::make_unique<LoadedPackage>(make_package(*decoder_.step), runtime_registry(),
                                            options.threads, Plugins(options.plugins))),
      pages_(make_pool(decoder_.cache_width, options.cache_bytes)),
      source_pages_(make_pool(decoder_.source_width, options.cache_bytes)) {
  step_->load_weights();
  if (!decoder_.source) return;
  encoder_ = step_->beside(package_, runtime_registry(), options.threads);
  source_ = step_->beside(make_package(*decoder_.source), runtime_registry(), options.threads);
}

PagePool Model::make_pool(int64_t width, int64_t cache_bytes) const {
  const int64_t page_bytes = checked_mul(width, kPageTokens * element_size(cache_dtype_));
  // A page may be copied from one that the cache has just given up.
  return {step_->memory(), page_bytes, cache_bytes / std::max<int64_t>(page_bytes, 1) + 1};
}

std::vector<Datum> Model::encoder_inputs(const Tensor& source) const {
  Tensor::Shape shape = source.shape();
  shape.insert(shape.begin(), 1);
  std::vector<Datum> inputs;
  for (const Anchor& anchor : package_.inputs()) {
    if (inputs.empty()) {
      if (is_float(anchor.dtype) != is_float(source.dtype())) {
        fail("the model's encoder takes {}",
             is_float(anchor.dtype) ? "features, not tokens" : "tokens, not features");
      }
      inputs.emplace_back(converted(source, anchor.dtype).clone().reshaped(shape));
    } else if (anchor.name == "attention_mask") {
      inputs.emplace_back(to_tensor(Ints(shape.at(1), 1), anchor.dtype).reshaped({1, shape[1]}));
    } else {
      fail("the encoder's input '{}' is neither its source nor a mask", anchor.name);
    }
    check_input(anchor, inputs.back());
  }
  return inputs;
}

EncodedSource Model::encode(std::span<const Datum> inputs) {
  const CoreTurn turn(shares_cores_ ? threads() : 0);
  const std::vector<Datum> encoded =
      run_main(*encoder_, inputs, {.destination = source_->memory()});
  const std::vector<Datum> outputs = run_main(*source_, std::span(encoded).first(1));
  EncodedSource source{.length = outputs.at(0).tensor().shape().at(2)};
  if (source.length == 0) fail("the encoder's output is empty");
  while (std::ssize(source.pages) * kPageTokens < source.length) {
    source.pages.push_back(source.memory.emplace_back(source_pages_.take()).get());
    source.bytes += source_pages_.page_bytes();
  }

  source_pages_.fill(source.pages, [&](Pages pages) {
    CacheSlot slot{.heads = 0};
    for (size_t i = 0; i + 1 < outputs.size(); i += 2) {
      const Tensor& keys = outputs[i].tensor();
      const Tensor& values = outputs[i + 1].tensor();
      slot = {slot.end(), keys.shape().at(1), keys.shape().at(3), values.shape().at(3)};
      if (slot.end() > decoder_.source_width) fail("the package's decoder is malformed");
      cpu::copy_to_pages(slot, converted(keys, cache_dtype_), converted(values, cache_dtype_), 0,
                         pages);
    }
  });
  return source;
}

Tensor Model::step(std::span<const RaggedBatch::Sequence> sequences,
                   std::span<const int64_t> tokens, std::span<const int64_t> wanted) const {
  Ints positions;
  for (const RaggedBatch::Sequence& sequence : sequences) {
    for (int64_t i = 0; i < sequence.count; ++i) positions.push_back(sequence.past + i);
  }
  const RaggedBatch batch{
      sequences,      cache_dtype_,         decoder_.cache_width, decoder_.source_width,
      pages_.slabs(), source_pages_.slabs()};
  const Datum inputs[] = {vector_of(positions), vector_of(tokens), vector_of(wanted)};
  const CoreTurn turn(shares_cores_ ? threads() : 0);
  return run_main(*step_, inputs, {.batch = &batch}).at(0).tensor();
}

}  // namespace kiln::generation
