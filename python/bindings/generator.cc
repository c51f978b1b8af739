#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "common.h"
#include "kiln/generator.h"

namespace kiln::python {
namespace {

const char* ending_name(Generation::Ending ending) {
  switch (ending) {
    case Generation::Ending::kStopToken: return "stop";
    case Generation::Ending::kLength: return "length";
    case Generation::Ending::kCancelled: return "cancelled";
    case Generation::Ending::kError: return "error";
    default: return "";
  }
}

void make_generator(Generator* self, nb::handle source, int threads,
                    std::optional<int64_t> cache_bytes, std::optional<bool> has_half_cache,
                    nb::handle plugins, bool shares_cores) {
  const Package package = to_package(source);
  GeneratorOptions options{
      .threads = threads, .plugins = to_paths(plugins), .shares_cores = shares_cores};
  options.cache_bytes = cache_bytes.value_or(options.cache_bytes);
  if (has_half_cache) options.cache_type = *has_half_cache ? DType::kFloat16 : DType::kFloat32;
  new (self) Generator(without_gil([&] { return Generator(package, options); }));
}

Generation generate(const Generator& generator, nb::handle prompt,
                    const GenerationOptions& options) {
  const Tensor tensor = to_owned_tensor("the prompt", prompt);
  return without_gil([&] {
    return tensor.dtype() == DType::kInt64 ? generator.generate(tensor.elements<int64_t>(), options)
                                           : generator.generate(tensor, options);
  });
}

nb::object logits(const Generator& generator, nb::handle tokens) {
  const Tensor tensor = to_owned_tensor("the prompt", tokens);
  return to_array(without_gil([&] { return generator.logits(tensor.elements<int64_t>()); }));
}

}  // namespace

void bind_generator(nb::module_& module) {
  nb::class_<GenerationOptions>(module, "GenerationOptions")
      .def(nb::init())
      .def_rw("max_tokens", &GenerationOptions::max_tokens)
      .def_rw("repetition_penalty", &GenerationOptions::repetition_penalty)
      .def_rw("temperature", &GenerationOptions::temperature)
      .def_rw("top_k", &GenerationOptions::top_k)
      .def_rw("top_p", &GenerationOptions::top_p)
      .def_rw("min_p", &GenerationOptions::min_p)
      .def_rw("seed", &GenerationOptions::seed)
      .def_rw("stop_tokens", &GenerationOptions::stop_tokens)
      .def_rw("decoder_prompt", &GenerationOptions::decoder_prompt);

  nb::class_<Generation>(module, "Generation")
      .def("next", [](Generation& self) { return without_gil([&] { return self.next(); }); })
      .def("cancel", &Generation::cancel)
      .def_prop_ro("ending", [](const Generation& self) { return ending_name(self.ending()); })
      .def_prop_ro("reused_tokens", &Generation::reused_tokens);

  nb::class_<Generator>(module, "Generator")
      .def("__init__", &make_generator, "source"_a, "threads"_a, "cache_bytes"_a.none(),
           "has_half_cache"_a.none(), "plugins"_a.none(), "shares_cores"_a)
      .def("generate", &generate)
      .def("logits", &logits)
      .def_prop_ro("package", [](const Generator& self) { return self.package(); })
      .def_prop_ro("vocabulary_size", &Generator::vocabulary_size)
      .def_prop_ro("context_length", &Generator::context_length)
      .def_prop_ro("stop_tokens", &Generator::stop_tokens)
      .def_prop_ro("threads", &Generator::threads);
}

}  // namespace kiln::python
