#include "kiln/profiler.h"

#include <algorithm>
#include <limits>

#include "common/base/convert.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/partitioned.h"
#include "compiler/quantize/observe.h"
#include "runtime/core/inputs.h"

namespace kiln {
namespace {

constexpr int kMaxBins = 1 << 16;

void require_numbers(const std::string& input, const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return;
  const std::vector<float> values = to_vector<float>(tensor);
  const auto bad = std::ranges::find_if_not(
      values, [](float value) { return value < std::numeric_limits<float>::infinity(); });
  if (bad == values.end()) return;
  fail("input '{}' holds {} at element {}, where a finite number was expected", input,
       *bad > 0 ? "infinity" : "NaN", bad - values.begin());
}

/// Only what says how to read the model.
CompileOptions reading_options(const CompileOptions& options) {
  return {.dims = options.dims,
          .input_shapes = options.input_shapes,
          .frozen_inputs = options.frozen_inputs,
          .favor_size = options.favor_size,
          .plugins = options.plugins};
}

}  // namespace

class Profiler::Impl {
 public:
  Impl(const ModelSource& source, const ProfileOptions& options)
      : bins(options.bins),
        runner(compile_observed(source, reading_options(options.compile)),
               {.threads = options.threads, .plugins = options.compile.plugins}) {}

  int bins;
  int64_t runs = 0;
  std::string fingerprint;
  std::vector<Observer> observers;
  Runner runner;

 private:
  /// Makes the observers, and a package whose outputs are what they take.
  Package compile_observed(const ModelSource& source, const CompileOptions& options) {
    frontend::ImportOptions import = import_options(options);
    import.for_profile = true;
    frontend::ImportedModel model = import_model(source, import);
    fingerprint = model.fingerprint;
    observers = observe(*model.graph, model.aliases);
    model.output_names.clear();
    for (size_t i = 0; i < model.graph->outputs().size(); ++i) {
      model.output_names.push_back(fmt::format("statistics {}", i));
    }
    return make_package(compile_for_devices(model, options));
  }
};

Profiler::Profiler(const ModelSource& model, const ProfileOptions& options) {
  if (options.bins < 1 || options.bins > kMaxBins) {
    fail("a histogram has from 1 to {} bins, not {}", kMaxBins, options.bins);
  }
  impl_ = with_model_context(model, [&] { return std::make_unique<Impl>(model, options); });
}

Profiler::Profiler(Profiler&&) noexcept = default;
Profiler& Profiler::operator=(Profiler&&) noexcept = default;
Profiler::~Profiler() = default;

const std::vector<Anchor>& Profiler::inputs() const { return impl_->runner.inputs(); }

void Profiler::check(const NamedData& inputs) const {
  const std::vector<Datum> ordered = impl_->runner.order_inputs(inputs);
  for (size_t i = 0; i < ordered.size(); ++i) {
    const Anchor& anchor = this->inputs()[i];
    check_input(anchor, ordered[i]);
    if (ordered[i].kind() == Kind::kTensor) require_numbers(anchor.name, ordered[i].tensor());
    for (const Tensor& item : ordered[i].items()) require_numbers(anchor.name, item);
  }
}

void Profiler::add(const NamedData& inputs) {
  check(inputs);
  const std::vector<Datum> outputs = impl_->runner.run_in_order(impl_->runner.order_inputs(inputs));
  std::span<const Datum> rest = outputs;
  for (Observer& observer : impl_->observers) {
    observer.add(rest);
    rest = rest.subspan(observer.output_count());
  }
  ++impl_->runs;
}

Profile Profiler::profile() const {
  if (impl_->runs == 0) fail("a profile needs at least one set of inputs, and there were none");
  Profile profile{.model = impl_->fingerprint, .runs = impl_->runs};
  for (const Observer& observer : impl_->observers) {
    const TensorProfile tensor = observer.profile(impl_->bins);
    for (const std::string& name : observer.names()) profile.tensors.emplace(name, tensor);
  }
  return profile;
}

}  // namespace kiln
