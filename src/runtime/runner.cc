#include "kiln/runner.h"

#include <algorithm>

#include "runtime/inputs.h"
#include "runtime/loaded_package.h"

namespace kiln {

class Runner::Impl {
 public:
  Impl(Package package, const RunnerOptions& options)
      : loaded(std::move(package), options.threads),
        main(loaded.package().contents().main_program()),
        trace(options.trace) {
    loaded.load_weights();
  }

  const LoadedPackage loaded;
  const int main;
  const std::optional<Trace> trace;
};

Runner::Runner(Package package, const RunnerOptions& options)
    : impl_(std::make_unique<Impl>(std::move(package), options)) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const Package& Runner::package() const { return impl_->loaded.package(); }
int Runner::threads() const { return impl_->loaded.threads(); }

void Runner::save_checkpoint(const std::filesystem::path& file) const {
  write_blobs(file, impl_->loaded.checkpoint());
}

std::vector<Datum> Runner::order_inputs(const NamedData& inputs) const {
  const std::vector<Anchor>& anchors = package().inputs();
  std::vector<Datum> ordered;
  const Anchor* missing = nullptr;
  size_t found = 0;
  for (const Anchor& anchor : anchors) {
    const auto input = inputs.find(anchor.name);
    ordered.push_back(input == inputs.end() ? Datum() : input->second);
    if (input != inputs.end()) ++found;
    if (input == inputs.end() && !anchor.optional && !missing) missing = &anchor;
  }
  for (auto input = inputs.begin(); found < inputs.size(); ++input) {
    if (std::ranges::find(anchors, input->first, &Anchor::name) != anchors.end()) continue;
    fail("the model has no input '{}'; its inputs are {}", input->first, quoted_names(anchors));
  }
  if (missing) {
    fail("input '{}' is missing; the model's inputs are {}", missing->name, quoted_names(anchors));
  }
  return ordered;
}

std::vector<Datum> Runner::run_in_order(std::span<const Datum> inputs) const {
  return impl_->loaded.run(impl_->main, inputs, {.trace = impl_->trace ? &*impl_->trace : nullptr});
}

NamedData Runner::run(const NamedData& inputs) const {
  std::vector<Datum> outputs = run_in_order(order_inputs(inputs));
  NamedData named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    named.emplace(package().outputs()[i].name, std::move(outputs[i]));
  }
  return named;
}

}  // namespace kiln
