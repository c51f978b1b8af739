#include "kiln/runner.h"

#include <algorithm>
#include <mutex>

#include "package/contents.h"
#include "runtime/context.h"
#include "runtime/inputs.h"

namespace kiln {
namespace {

/// A context, and the room to pass it arguments.
struct Request {
  explicit Request(const LoadedExecutable& loaded) : context(loaded) {}

  Context context;
  std::vector<TensorView> arguments;
  std::vector<Container> containers;
};

Container to_container(const Datum& datum) {
  if (datum.kind() == Kind::kNone) return {};
  return Container(datum.kind() == Kind::kTensor ? std::vector{datum.tensor()} : datum.items());
}

/// Copies, since the items may be the caller's inputs, or constants.
Datum to_datum(const Container& container, Kind kind) {
  if (!container.has_value()) return {};
  std::vector<Tensor> items;
  for (const Tensor& item : container.items()) items.push_back(item.clone());
  return kind == Kind::kTensor ? Datum(items.at(0)) : Datum(kind, std::move(items));
}

}  // namespace

class Runner::Impl {
 public:
  Impl(Package compiled, int threads)
      : package(std::move(compiled)),
        loaded(package.contents().executables[partition()],
               open_device(package.partitions()[partition()], threads)) {}

  std::vector<Datum> run(std::span<const Datum> inputs, std::vector<LayerTime>* times) {
    const std::vector<Anchor>& anchors = package.inputs();
    if (inputs.size() != anchors.size()) {
      fail("{} inputs were given, but the model's are {}", inputs.size(), quoted_names(anchors));
    }
    for (size_t i = 0; i < inputs.size(); ++i) check_input(anchors[i], inputs[i]);

    const auto give_back = [this](Request* used) { release(used); };
    const std::unique_ptr<Request, decltype(give_back)> request(acquire(), give_back);
    request->containers.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (anchors[i].kind == Kind::kTensor && !anchors[i].optional) {
        request->arguments.push_back(view_of(inputs[i].tensor()));
      } else {
        request->containers[i] = to_container(inputs[i]);
        request->arguments.push_back(
            {.dtype = anchors[i].dtype, .container = &request->containers[i]});
      }
    }

    if (times) times->clear();
    const std::span<const TensorView> results = request->context.run(request->arguments, times);
    std::vector<Datum> outputs;
    outputs.reserve(results.size());
    for (int i = 0; i < std::ssize(results); ++i) {
      const Container* container = results[i].container;
      outputs.push_back(container ? to_datum(*container, package.outputs()[i].kind)
                                  : Datum(request->context.take_result(i)));
    }
    return outputs;
  }

  const Package package;
  const LoadedExecutable loaded;

 private:
  int partition() const { return package.contents().main_program().partition; }

  Request* acquire() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(all_.size() + 1);
      return all_.emplace_back(std::make_unique<Request>(loaded)).get();
    }
    Request* request = idle_.back();
    idle_.pop_back();
    return request;
  }

  void release(Request* request) {
    request->context.finish();
    request->arguments.clear();
    request->containers.clear();
    const std::scoped_lock lock(mutex_);
    idle_.push_back(request);
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Request>> all_;
  std::vector<Request*> idle_;
};

Runner::Runner(Package package, const RunnerOptions& options)
    : impl_(std::make_unique<Impl>(std::move(package),
                                   options.threads == 0 ? available_cores() : options.threads)) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const Package& Runner::package() const { return impl_->package; }
int Runner::threads() const { return impl_->loaded.device->threads().size(); }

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

std::vector<Datum> Runner::run_in_order(std::span<const Datum> inputs,
                                        std::vector<LayerTime>* times) const {
  return impl_->run(inputs, times);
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
