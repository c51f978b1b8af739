#include "kiln/session.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "common/base/interrupt.h"
#include "runtime/core/loaded_package.h"
#include "runtime/devices/builtin.h"

namespace kiln {
namespace {

using Direction = Anchor::Direction;

/// Ends a run that has been stopped, or has no more data.
struct Ended : std::exception {};

/// An anchor is assigned if it has the callback of its direction.
struct Binding {
  Session::InputCallback give;
  Session::OutputCallback take;
  bool is_assigned() const { return give || take; }
};

Datum zeros(const Anchor& anchor) {
  if (anchor.optional) return {};
  if (anchor.kind == Kind::kSequence) return {Kind::kSequence, {}};
  if (anchor.kind != Kind::kTensor)
    fail("input '{}' is a map, so it needs a callback", anchor.name);
  Tensor::Shape shape;
  for (const Axis& axis : anchor.shape)
    shape.push_back(axis.size == Axis::kDynamic ? 1 : axis.size);
  Tensor tensor(anchor.dtype, shape);
  if (anchor.dtype != DType::kString) std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

/// Gives each entry once, in order.
Session::InputCallback read_feed(const Blob& feed) {
  const auto entries = std::make_shared<const Tensor>(feed.tensor());
  if (entries->shape().empty()) fail("feed '{}' has no axis of entries", feed.name());
  return [entries, next = std::make_shared<std::atomic<int64_t>>()](const Anchor&) -> Datum {
    const int64_t count = entries->shape()[0];
    const int64_t index = (*next)++;
    if (index >= count) throw Ended();
    const auto* data = static_cast<const std::byte*>(entries->data());
    return Tensor::view(entries->dtype(), {entries->shape().begin() + 1, entries->shape().end()},
                        data + entries->byte_size() / count * index, entries);
  };
}

std::shared_ptr<Device> open_leased(const Package& package, Partition partition,
                                    const SessionOptions& options) {
  int threads = options.threads;
  if (options.devices) {
    const auto leased = options.devices->devices().find(partition.device);
    if (leased == options.devices->devices().end()) {
      fail("the lease is for another package: it has no device '{}'", partition.device);
    }
    const DeviceInfo& device = leased->second;
    // A GPU is named BACKEND:INDEX.
    if (device.backend != kHost) {
      partition.placement.index = std::stoi(device.name.substr(device.name.find(':') + 1));
    }
    if (threads == 0) threads = device.threads;
  }
  return open_device_for(package, runtime_registry(), partition, threads);
}

}  // namespace

class Session::Impl {
 public:
  Impl(const Package& package, const SessionOptions& options)
      : options_(options),
        loaded_(
            package, [&](const Partition& each) { return open_leased(package, each, options); },
            Plugins(options.plugins)),
        contents_(contents_of(package)),
        bindings_(contents_.anchors.size()),
        stored_(contents_.anchors.size()) {
    for (const Program& program : contents_.programs) {
      for (const int input : program.inputs) stored_[input] = find_stored(program, input);
    }
  }

  const Package& package() const { return loaded_.package(); }

  /// `make` gives the binding for an anchor that the filter chooses, or nothing to pass it by.
  int bind(const AnchorFilter& filter, FunctionRef<std::optional<Binding>(int anchor)> make) {
    const std::scoped_lock lock(mutex_);
    int count = 0;
    for (int i = 0; i < std::ssize(bindings_); ++i) {
      if (!filter.test_(package(), contents_.anchors[i], bindings_[i].is_assigned())) continue;
      if (std::optional<Binding> binding = make(i)) bindings_[i] = *std::move(binding), ++count;
    }
    return count;
  }

  bool is_input(int anchor) const {
    return contents_.anchors[anchor].direction == Direction::kInput;
  }

  Binding empty_binding(int anchor) const {
    if (!is_input(anchor)) return {.take = [](const Anchor&, const Datum&) {}};
    return {.give = stored_[anchor] ? stored_[anchor] : zeros};
  }

  AnchorQueue add_queue(std::string_view name, Direction direction, int depth) {
    const auto found = std::ranges::find_if(contents_.anchors, [&](const Anchor& anchor) {
      return anchor.direction == direction && (anchor.name == name || anchor.handle == name);
    });
    const bool is_for_input = direction == Direction::kInput;
    if (found == contents_.anchors.end()) {
      fail("the package has no {} '{}'", is_for_input ? "input" : "output", name);
    }
    AnchorQueue queue(*found, depth);
    const auto give = [queue](const Anchor&) {
      if (std::optional<Datum> value = queue.pop()) return *std::move(value);
      throw Ended();
    };
    const auto take = [queue](const Anchor&, Datum value) {
      if (!queue.push(std::move(value))) throw Ended();
    };
    const std::scoped_lock lock(mutex_);
    bindings_[found - contents_.anchors.begin()] = is_for_input ? Binding{give} : Binding{{}, take};
    queues_.push_back(queue);
    return queue;
  }

  bool run(int index) {
    const Program& program = contents_.programs[index];
    const std::vector<Binding> bindings = complete_bindings(program);
    const std::function<void()> interrupt = [this, stops = stops_.load()] {
      if (stops_ != stops) throw Ended();
    };
    const Indices& anchors = program.outputs.empty() ? program.inputs : program.outputs;
    const int repeats = anchors.empty() ? 1 : contents_.anchors[anchors[0]].repeats;
    try {
      for (int step = 0; step < repeats; ++step) run_once(index, bindings, interrupt);
    } catch (const Ended&) {
      return false;
    }
    return true;
  }

  void stop() {
    ++stops_;
    const std::scoped_lock lock(mutex_);
    for (const AnchorQueue& queue : queues_) queue.close();
  }

 private:
  /// The package's own data for an input, if it has any.
  InputCallback find_stored(const Program& program, int input) const {
    const std::string& name = contents_.anchors[input].name;
    if (program.role == Program::Role::kLoad) {
      return [&weight = contents_.weights.at(name)](const Anchor&) { return weight; };
    }
    for (auto blob = contents_.blobs.rbegin(); blob != contents_.blobs.rend(); ++blob) {
      if (blob->kind() == Blob::Kind::kFeed && blob->name() == name) return read_feed(*blob);
    }
    return {};
  }

  /// For the program's inputs and then its outputs. Throws unless each has a callback.
  std::vector<Binding> complete_bindings(const Program& program) {
    const std::scoped_lock lock(mutex_);
    std::vector<Binding> bindings;
    std::string missing;
    for (const Indices* anchors : {&program.inputs, &program.outputs}) {
      for (const int i : *anchors) {
        bindings.push_back(bindings_[i].is_assigned() ? bindings_[i] : Binding{stored_[i]});
        if (bindings.back().is_assigned()) continue;
        missing += fmt::format("{}{} '{}'", missing.empty() ? "" : ", ",
                               is_input(i) ? "input" : "output", contents_.anchors[i].name);
      }
    }
    if (!missing.empty()) fail("program '{}' has nothing bound to {}", program.name, missing);
    return bindings;
  }

  void run_once(int index, const std::vector<Binding>& bindings,
                const std::function<void()>& interrupt) {
    interrupt();
    poll_interrupt();
    const Program& program = contents_.programs[index];
    auto binding = bindings.begin();
    std::vector<Datum> inputs;
    for (const int input : program.inputs) {
      const Anchor& anchor = contents_.anchors[input];
      const bool is_kept =
          std::ranges::count(contents_.plans[index].written, std::ssize(inputs)) > 0;
      Datum& value = inputs.emplace_back(binding++->give(anchor));
      // The load program may keep a weight, whose owner is free to change it afterwards.
      if (is_kept && program.role == Program::Role::kLoad && value.kind() == Kind::kTensor &&
          value.tensor().data() != contents_.weights.at(anchor.name).data()) {
        value = value.tensor().clone();
      }
    }
    std::vector<Datum> outputs = loaded_.run(
        index, inputs,
        {.interrupt = &interrupt, .trace = options_.trace ? &*options_.trace : nullptr});
    for (size_t i = 0; i < outputs.size(); ++i) {
      binding++->take(contents_.anchors[program.outputs[i]], std::move(outputs[i]));
    }
  }

  const SessionOptions options_;
  const LoadedPackage loaded_;
  const PackageContents& contents_;
  std::atomic<int> stops_ = 0;
  std::mutex mutex_;
  /// By anchor.
  std::vector<Binding> bindings_;
  std::vector<InputCallback> stored_;
  std::vector<AnchorQueue> queues_;
};

Session::Session(const Package& package, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(package, options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

int Session::bind_inputs(const AnchorFilter& filter, const InputCallback& callback) {
  return impl_->bind(filter, [&](int anchor) {
    return impl_->is_input(anchor) ? std::optional(Binding{.give = callback}) : std::nullopt;
  });
}

int Session::bind_outputs(const AnchorFilter& filter, const OutputCallback& callback) {
  return impl_->bind(filter, [&](int anchor) {
    return impl_->is_input(anchor) ? std::nullopt : std::optional(Binding{.take = callback});
  });
}

int Session::bind_empty(const AnchorFilter& filter) {
  return impl_->bind(filter,
                     [&](int anchor) { return std::optional(impl_->empty_binding(anchor)); });
}

int Session::skip(const AnchorFilter& filter) {
  return impl_->bind(filter, [](int /*anchor*/) { return std::optional(Binding()); });
}

AnchorQueue Session::input_queue(std::string_view name, int depth) {
  return impl_->add_queue(name, Direction::kInput, depth);
}

AnchorQueue Session::output_queue(std::string_view name, int depth) {
  return impl_->add_queue(name, Direction::kOutput, depth);
}

bool Session::run_flow(Program::Role role) {
  const std::optional<int> program = contents_of(package()).find_program(role);
  return !program || impl_->run(*program);
}

bool Session::run(std::string_view program) {
  const std::vector<Program>& programs = package().programs();
  const auto found = std::ranges::find(programs, program, &Program::name);
  if (found == programs.end()) fail("the package has no program '{}'", program);
  return impl_->run(static_cast<int>(found - programs.begin()));
}

void Session::stop() { impl_->stop(); }

const Package& Session::package() const { return impl_->package(); }

}  // namespace kiln
