#include "kiln/runner.h"

#include <algorithm>
#include <cmath>

#include "common.h"
#include "completion.h"
#include "device_tensor.h"
#include "signature.h"

namespace kiln::python {
namespace {

using std::chrono::nanoseconds;

/// Thirty years stand for anything longer, which keeps times from overflowing.
nanoseconds to_duration(nb::handle timeout) {
  constexpr double kForever = 1e9;
  double seconds = 0;
  if (!nb::try_cast(timeout, seconds) || std::isnan(seconds)) {
    throw Error("a timeout must be a number of seconds");
  }
  return nanoseconds(std::llround(std::clamp(seconds, -kForever, kForever) * 1e9));
}

template <class Integer>
Integer to_integer(nb::handle value, const char* name) {
  Integer result = 0;
  if (nb::try_cast(value, result)) return result;
  throw Error(std::string(name) + " is out of range: " + to_string(nb::repr(value)));
}

/// The arguments of one call, and the Python objects that they refer to.
struct RunCall {
  RunCall(const Signature& signature, nb::handle feeds, nb::handle outputs, nb::handle timeout,
          const std::stop_source* stop, nb::handle device)
      : inputs(signature.read_inputs(feeds, borrowed)) {
    if (!device.is_none()) options.device = to_string(device);
    if (!timeout.is_none()) {
      options.deadline = std::chrono::steady_clock::now() + to_duration(timeout);
    }
    if (stop) options.stop = stop->get_token();
    if (outputs.is_none()) return;
    given = checked(PyDict_Copy(as_dict(outputs, "outputs").ptr()));
    for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
      const std::string name = to_string(key);
      try {
        if (auto placed = to_device_tensor(value, Access::kWrite, borrowed)) {
          options.device_outputs.emplace(name, std::move(*placed));
        } else {
          options.outputs[name] = to_writable_tensor(value, borrowed);
        }
      } catch (const Error& error) {
        throw Error("the memory given for output '" + name + "': " + error.what());
      }
    }
  }

  Borrowed borrowed;
  std::vector<Datum> inputs;
  RunOptions options;
  /// A dict of the caller's output arrays, or null.
  nb::object given;
};

/// A `Runner` or a `Stream` that takes and gives dicts.
template <class Target>
class Endpoint {
 public:
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  nb::dict run(nb::handle feeds, nb::handle outputs, nb::handle timeout,
               const std::stop_source* stop, nb::handle device) const {
    const RunCall call(signature_, feeds, outputs, timeout, stop, device);
    return signature_.to_result(
        without_gil([&] { return target.run_in_order(call.inputs, call.options); }), call.given);
  }

  /// `self` is this object in Python, which the request keeps alive.
  void submit(nb::handle self, nb::handle feeds, nb::handle outputs, nb::handle timeout,
              const std::stop_source& stop, nb::object done, nb::handle device) const {
    RunCall call(signature_, feeds, outputs, timeout, &stop, device);
    call.borrowed.push_back(nb::borrow(self));
    start_request(
        [&](Completion completion) {
          target.run_in_order_async(std::move(call.inputs), std::move(completion),
                                    std::move(call.options));
        },
        [this, borrowed = std::move(call.borrowed), given = std::move(call.given)](
            const std::vector<Datum>& results) { return signature_.to_result(results, given); },
        std::move(done));
  }

  const Target target;

 protected:
  /// `describe` gives the anchors that requests feed.
  template <class Describe>
  Endpoint(Target made, const Describe& describe, const Package& package,
           const std::set<std::string>& hidden)
      : target(std::move(made)),
        signature_(describe(target), package.outputs(), hidden,
                   [this](const NamedData& names) { target.order_inputs(names); }) {}
  ~Endpoint() = default;

 private:
  Signature signature_;
};

class DictRunner : public Endpoint<Runner> {
 public:
  DictRunner(const Package& package, const RunnerOptions& options, nb::handle frozen_inputs)
      : Endpoint(load(package, options, frozen_inputs),
                 [](const Runner& runner) { return runner.inputs(); }, package, {}) {}

  /// A worker may be waiting for the GIL, on its way out of a completion.
  ~DictRunner() { close(true); }

  void close(bool cancel) const {
    without_gil(
        [&] { target.close(cancel ? Runner::Pending::kCancel : Runner::Pending::kFinish); });
  }

 private:
  static Runner load(const Package& package, RunnerOptions options, nb::handle frozen_inputs) {
    Borrowed borrowed;
    options.frozen_inputs = to_named_data(frozen_inputs, package.inputs(), borrowed);
    return without_gil([&] { return Runner(package, options); });
  }
};

class DictStream : public Endpoint<Stream> {
 public:
  using Feedback = std::map<std::string, std::string>;

  DictStream(const DictRunner& runner, const nb::dict& feedback, nb::handle state)
      : DictStream(runner.target, to_feedback(feedback), state) {}

  nb::dict state() const {
    nb::dict values;
    for (const auto& [name, value] : without_gil([&] { return target.state(); })) {
      values[to_str(name)] = to_object(value.clone());
    }
    return values;
  }

 private:
  DictStream(const Runner& runner, const Feedback& feedback, nb::handle state)
      : Endpoint(
            open(runner, feedback, state),
            [&](const Stream&) { return inputs_of(runner, feedback); }, runner.package(),
            outputs_of(feedback)) {}

  static Feedback to_feedback(const nb::dict& names) {
    Feedback feedback;
    for (const auto [output, input] : names) feedback[to_string(output)] = to_string(input);
    return feedback;
  }

  static Stream open(const Runner& runner, const Feedback& feedback, nb::handle state) {
    Borrowed borrowed;
    return runner.stream(feedback, to_named_data(state, runner.inputs(), borrowed));
  }

  static std::vector<Anchor> inputs_of(const Runner& runner, const Feedback& feedback) {
    std::vector<Anchor> inputs = runner.inputs();
    for (const auto& pair : feedback) {
      std::ranges::find(inputs, pair.second, &Anchor::name)->optional = true;
    }
    return inputs;
  }

  static std::set<std::string> outputs_of(const Feedback& feedback) {
    std::set<std::string> names;
    for (const auto& pair : feedback) names.insert(pair.first);
    return names;
  }
};

nb::dict in_seconds(const Latency& latency) {
  const auto seconds = [](nanoseconds time) { return std::chrono::duration<double>(time).count(); };
  nb::dict times;
  times["mean"] = seconds(latency.mean);
  times["p50"] = seconds(latency.p50);
  times["p90"] = seconds(latency.p90);
  times["p99"] = seconds(latency.p99);
  times["max"] = seconds(latency.max);
  return times;
}

nb::tuple statistics_of(const DictRunner& runner) {
  const Statistics statistics = runner.target.statistics();
  nb::dict counts;
  counts["completed"] = statistics.completed;
  counts["failed"] = statistics.failed;
  counts["refused"] = statistics.refused;
  counts["expired"] = statistics.expired;
  counts["cancelled"] = statistics.cancelled;
  counts["waiting"] = statistics.waiting;
  counts["runs"] = statistics.runs;
  return nb::make_tuple(counts, in_seconds(statistics.latency), in_seconds(statistics.queue_time));
}

void make_options(RunnerOptions* self, nb::handle threads, nb::handle replicas,
                  nb::handle queue_size, const Trace* trace, nb::handle plugins) {
  new (self) RunnerOptions{.threads = to_integer<int>(threads, "threads"),
                           .replicas = to_integer<int>(replicas, "replicas"),
                           .queue_size = to_integer<int64_t>(queue_size, "queue_size"),
                           .trace = trace ? std::optional(*trace) : std::nullopt,
                           .plugins = to_paths(plugins)};
}

void set_batching(RunnerOptions& options, nb::handle axis, nb::handle max_size, nb::handle timeout,
                  const nb::dict& padding, nb::handle max_tokens) {
  Batching& batching = options.batching.emplace(
      Batching{.max_size = to_integer<int64_t>(max_size, "max_size"),
               .timeout = to_duration(timeout),
               .max_tokens = to_integer<int64_t>(max_tokens, "max_tokens")});
  if (PyUnicode_Check(axis.ptr())) {
    batching.axis = to_string(axis);
  } else {
    batching.axis = to_integer<int>(axis, "axis");
  }
  for (const auto [name, value] : padding) {
    batching.padding[to_string(name)] = nb::cast<double>(value);
  }
}

template <class Thrown>
void bind_error(nb::module_& module, const std::string& name, const char* doc) {
  const nb::object type = checked(PyErr_NewExceptionWithDoc(
      ("tensorkiln." + name).c_str(), doc, nb::object(module.attr("Error")).ptr(), nullptr));
  module.attr(name.c_str()) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& exception, void* python_type) {
        try {
          std::rethrow_exception(exception);
        } catch (const Thrown& error) {
          PyErr_SetString(static_cast<PyObject*>(python_type), error.what());
        }
      },
      type.inc_ref().ptr());
}

template <class Bound>
nb::class_<Bound> bind_endpoint(nb::module_& module, const char* name) {
  return nb::class_<Bound>(module, name)
      .def(
          "run",
          [](const Bound& self, nb::handle feeds, nb::handle outputs, nb::handle timeout,
             nb::handle device) { return self.run(feeds, outputs, timeout, nullptr, device); },
          "feeds"_a, nb::kw_only(), "outputs"_a = nb::none(), "timeout"_a = nb::none(),
          "device"_a = nb::none())
      .def(
          "_run",
          [](const Bound& self, nb::handle feeds, nb::handle outputs, const std::stop_source* stop,
             nb::handle device) { return self.run(feeds, outputs, nb::none(), stop, device); },
          nb::arg(), nb::arg().none(), nb::arg().none(), "device"_a = nb::none())
      .def(
          "_submit",
          [](nb::pointer_and_handle<Bound> self, nb::handle feeds, nb::handle outputs,
             nb::handle timeout, const std::stop_source& stop, nb::object done, nb::handle device) {
            self.p->submit(self.h, feeds, outputs, timeout, stop, std::move(done), device);
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
          "device"_a = nb::none());
}

}  // namespace

void bind_runner(nb::module_& module) {
  bind_error<QueueFull>(module, "QueueFull", "Too many requests are waiting.");
  bind_error<DeadlineExceeded>(module, "DeadlineExceeded", "The request's timeout has passed.");
  bind_error<Cancelled>(module, "Cancelled", "The request was stopped, or its runner was closed.");

  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init<>())
      .def("request_stop",
           [](const std::stop_source& self) { without_gil([&] { self.request_stop(); }); })
      .def_prop_ro("stop_requested",
                   [](const std::stop_source& self) { return self.stop_requested(); });
  nb::class_<RunnerOptions>(module, "RunnerOptions")
      .def("__init__", &make_options, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none())
      .def("set_batching", &set_batching)
      .def_rw("shares_cores", &RunnerOptions::shares_cores);

  bind_endpoint<DictRunner>(module, "Runner")
      .def(nb::init<const Package&, const RunnerOptions&, nb::handle>())
      .def("_statistics", &statistics_of)
      .def("device_usage",
           [](const DictRunner& self) { return to_list(self.target.device_usage()); })
      .def("close", &DictRunner::close, nb::kw_only(), "cancel"_a = false)
      .def(
          "save_checkpoint",
          [](const DictRunner& self, nb::handle file) {
            const Path path = to_path(file);
            without_gil([&] { self.target.save_checkpoint(path); });
          },
          "file"_a)
      .def_prop_ro("package", [](const DictRunner& self) { return self.target.package(); })
      .def_prop_ro("inputs", [](const DictRunner& self) { return to_list(self.target.inputs()); })
      .def_prop_ro("threads", [](const DictRunner& self) { return self.target.threads(); });
  bind_endpoint<DictStream>(module, "Stream")
      .def(nb::init<const DictRunner&, const nb::dict&, nb::handle>(), nb::keep_alive<1, 2>())
      .def("state", &DictStream::state);

  module.def("end_requests", &end_requests);
  module.def("is_package_file",
             [](nb::handle file) { return Package::is_package_file(to_path(file)); });
}

}  // namespace kiln::python
