#include "provider/settings.h"

#include <charconv>
#include <functional>

#include "common/base/dtype.h"
#include "common/base/error.h"
#include "common/base/thread_pool.h"
#include "kiln/profile.h"
#include "provider/onnx_writer.h"

namespace kiln::provider {
namespace {

using Take = std::function<void(const std::string&)>;

template <class Value, class Place>
Take one_of(Place& place, std::map<std::string, Value> choices) {
  return [&place, choices = std::move(choices)](const std::string& text) {
    std::string names;
    for (const auto& choice : choices) names += (names.empty() ? "" : ", ") + choice.first;
    if (!choices.contains(text)) fail("'{}' is not one of {}", text, names);
    place = choices.at(text);
  };
}

Take type_in(std::optional<DType>& place, std::initializer_list<DType> dtypes) {
  std::map<std::string, DType> choices;
  for (const DType dtype : dtypes) choices.emplace(dtype_name(dtype), dtype);
  return one_of(place, std::move(choices));
}

template <class Integer>
Take integer_up_to(Integer& place, int most) {
  return [&place, most](const std::string& text) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, place);
    if (error != std::errc() || stop != end || place < 0 || place > most) {
      fail("'{}' is not a whole number from 0 to {}", text, most);
    }
  };
}

}  // namespace

Settings read_settings(const std::map<std::string, std::string>& options) {
  using enum DType;
  Settings settings{.compile = {.for_generation = false}};
  QuantizeOptions& quantize = settings.compile.quantize;
  const std::map<std::string, Take> readers = {
      {"threads", integer_up_to(settings.runner.threads, ThreadPool::kMaxThreads)},
      {"compute_type", type_in(settings.compile.compute_type, {kFloat32, kBfloat16})},
      {"weight_type", type_in(quantize.weights, {kFloat16, kBfloat16, kInt8, kInt4})},
      {"table_type", type_in(quantize.tables, {kUint8, kUint4})},
      {"block_size", integer_up_to(quantize.block_size, 1 << 20)},
      {"activations",
       one_of<Activations>(quantize.activations, {{"auto", Activations::kAuto},
                                                  {"static", Activations::kStatic},
                                                  {"dynamic", Activations::kDynamic}})},
      {"profile",
       [&](const std::string& file) {
         quantize.profile = std::make_shared<Profile>(Profile::load(file));
       }},
      {"ignore_axis_names",
       one_of<bool>(settings.compile.ignore_axis_names, {{"0", false}, {"1", true}})},
  };
  Take known;
  for (const auto& option : options) {
    with_context([&] { return fmt::format("Kiln's option '{}'", option.first); },
                 [&] {
                   one_of(known, readers)(option.first);
                   known(option.second);
                 });
  }

  // Options that do not go together must fail now, and not be taken for a part that Kiln lacks.
  CompileOptions trial = settings.compile;
  if (quantize.profile) {
    trial.quantize.profile =
        std::make_shared<Profile>(Profile{.compute_type = quantize.profile->compute_type});
  }
  const std::string model = trivial_model();
  compile(std::as_bytes(std::span(model)), trial);
  return settings;
}

}  // namespace kiln::provider
