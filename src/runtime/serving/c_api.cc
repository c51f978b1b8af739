#include <algorithm>
#include <deque>

#include "common/base/dtype.h"
#include "common/base/shape.h"
#include "kiln/kiln.h"
#include "kiln/runner.h"

namespace kiln {
namespace {

/// An array of `kiln_tensor`, and everything that it points to.
class TensorList {
 public:
  void add_description(const Anchor& anchor) {
    Stored& stored = stored_.emplace_back(Stored{.name = anchor.name});
    for (const Axis& axis : anchor.shape) stored.shape.push_back(axis.size);
    publish(stored, anchor.dtype, nullptr);
  }

  void add_value(const std::string& name, const Tensor& value) {
    Stored& stored = stored_.emplace_back(Stored{name, value.shape(), value});
    if (value.dtype() != DType::kString) return publish(stored, value.dtype(), value.data());
    for (const std::string_view text : value.elements<std::string_view>()) {
      stored.strings.push_back({text.data(), text.size()});
    }
    publish(stored, value.dtype(), stored.strings.data());
  }

  /// `list` may be null, which counts as empty.
  static const kiln_tensor* read(const TensorList* list, size_t* count) {
    if (count) *count = list ? list->tensors_.size() : 0;
    return list ? list->tensors_.data() : nullptr;
  }

 private:
  struct Stored {
    std::string name;
    Ints shape;
    Tensor value;
    std::vector<kiln_string> strings;
  };

  void publish(const Stored& stored, DType dtype, const void* data) {
    tensors_.push_back({stored.name.c_str(), static_cast<kiln_dtype>(dtype),
                        static_cast<int32_t>(stored.shape.size()), stored.shape.data(), data});
  }

  std::deque<Stored> stored_;
  std::vector<kiln_tensor> tensors_;
};

thread_local std::string last_error;

kiln_status report(kiln_status status, const std::exception& error) noexcept {
  try {
    last_error = error.what();
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Body>
kiln_status guarded(const Body& body) noexcept {
  try {
    body();
    return KILN_OK;
  } catch (const QueueFull& error) {
    return report(KILN_QUEUE_FULL, error);
  } catch (const DeadlineExceeded& error) {
    return report(KILN_DEADLINE_EXCEEDED, error);
  } catch (const Cancelled& error) {
    return report(KILN_CANCELLED, error);
  } catch (const Error& error) {
    return report(KILN_ERROR, error);
  } catch (const std::exception& error) {
    return report(KILN_INTERNAL_ERROR, error);
  }
}

template <class T>
T* required(T* pointer, std::string_view what) {
  if (!pointer) fail("{} is null", what);
  return pointer;
}

Tensor to_view(const kiln_tensor& tensor) {
  const std::optional<DType> dtype = dtype_from_code(tensor.dtype);
  if (!dtype) fail("{} is not an element type", tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > kMaxRank) {
    fail("its rank is {}, and must be from 0 to {}", tensor.rank, kMaxRank);
  }
  if (tensor.rank > 0) required(tensor.shape, "its shape");
  Tensor view = Tensor::view(*dtype, {tensor.shape, tensor.shape + tensor.rank}, tensor.data);
  if (view.size() > 0) required(tensor.data, "its data");
  if (*dtype != DType::kString) return view;

  std::vector<std::string> strings;
  for (const kiln_string& text :
       std::span(static_cast<const kiln_string*>(tensor.data), view.size())) {
    strings.emplace_back(text.size > 0 ? required(text.data, "a string's data") : "", text.size);
  }
  return Tensor::of_strings(view.shape(), std::move(strings));
}

std::vector<Datum> to_inputs(const Runner& runner, std::span<const kiln_tensor> tensors) {
  std::vector<Datum> inputs;
  for (const kiln_tensor& tensor : tensors) {
    inputs.emplace_back(with_context([&] { return fmt::format("inputs[{}]", inputs.size()); },
                                     [&] { return to_view(tensor); }));
  }
  if (std::ranges::none_of(tensors, [](const kiln_tensor& tensor) { return tensor.name; })) {
    return inputs;
  }
  NamedData named;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const char* name = tensors[i].name;
    if (!name) fail("inputs[{}] has no name, but others have", i);
    if (!named.emplace(name, std::move(inputs[i])).second) fail("input '{}' is given twice", name);
  }
  return runner.order_inputs(named);
}

void add_outputs(const Runner& runner, std::span<const kiln_tensor> tensors, RunOptions& options) {
  const std::vector<Anchor>& anchors = runner.package().outputs();
  if (tensors.size() > anchors.size()) {
    fail("memory was given for {} outputs, but the model has {}", tensors.size(), anchors.size());
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].name != !tensors[0].name) fail("some outputs have names, and others none");
    const std::string name = tensors[i].name ? tensors[i].name : anchors[i].name;
    const Tensor memory = with_context([&] { return fmt::format("outputs[{}]", i); },
                                       [&] { return to_view(tensors[i]); });
    if (!options.outputs.emplace(name, memory).second) fail("output '{}' is given twice", name);
  }
}

TensorList describe(const std::vector<Anchor>& anchors) {
  TensorList list;
  for (const Anchor& anchor : anchors) {
    if (anchor.kind != Kind::kTensor || anchor.optional) {
      fail("'{}' is not a plain tensor, which the C API requires; use the C++ API", anchor.name);
    }
    list.add_description(anchor);
  }
  return list;
}

RunOptions with_timeout(int64_t timeout_ns) {
  using Clock = std::chrono::steady_clock;
  if (timeout_ns < 0) fail("timeout_ns must not be negative");
  if (timeout_ns == 0) return {};
  const Clock::time_point now = Clock::now();
  const std::chrono::nanoseconds timeout(timeout_ns);
  return {.deadline = now + std::min(timeout, Clock::time_point::max() - now)};
}

}  // namespace
}  // namespace kiln

using kiln::guarded;
using kiln::required;
using kiln::TensorList;

// NOLINTBEGIN(readability-identifier-naming)
struct kiln_options : kiln::RunnerOptions {};

struct kiln_runner {
  kiln::Runner runner;
  TensorList inputs = kiln::describe(runner.inputs());
  TensorList outputs = kiln::describe(runner.package().outputs());
};

struct kiln_result {
  TensorList outputs;
};
// NOLINTEND(readability-identifier-naming)

const char* kiln_version() { return KILN_VERSION; }

const char* kiln_last_error() { return kiln::last_error.c_str(); }

kiln_status kiln_options_create(kiln_options** options) {
  return guarded([&] {
    *required(options, "options") = nullptr;
    *options = new kiln_options();
  });
}

void kiln_options_free(kiln_options* options) { delete options; }

kiln_status kiln_options_set_threads(kiln_options* options, int threads) {
  return guarded([&] { required(options, "options")->threads = threads; });
}

kiln_status kiln_options_set_replicas(kiln_options* options, int replicas) {
  return guarded([&] { required(options, "options")->replicas = replicas; });
}

kiln_status kiln_options_set_queue_size(kiln_options* options, int64_t queue_size) {
  return guarded([&] { required(options, "options")->queue_size = queue_size; });
}

kiln_status kiln_options_set_batching(kiln_options* options, const char* axis, int64_t max_size,
                                      int64_t timeout_ns) {
  return guarded([&] {
    required(options, "options")->batching = kiln::Batching{
        std::string(required(axis, "axis")), max_size, std::chrono::nanoseconds(timeout_ns)};
  });
}

kiln_status kiln_options_add_plugin(kiln_options* options, const char* library) {
  return guarded(
      [&] { required(options, "options")->plugins.emplace_back(required(library, "library")); });
}

kiln_status kiln_options_freeze(kiln_options* options, const kiln_tensor* tensor) {
  return guarded([&] {
    const char* name = required(required(tensor, "tensor")->name, "the tensor's name");
    required(options, "options")->frozen_inputs[name] =
        kiln::with_context([&] { return fmt::format("frozen input '{}'", name); },
                           [&] { return kiln::to_view(*tensor).clone(); });
  });
}

kiln_status kiln_runner_load(const char* const* files, size_t file_count,
                             const kiln_options* options, kiln_runner** runner) {
  return guarded([&] {
    *required(runner, "runner") = nullptr;
    std::vector<std::filesystem::path> paths;
    for (const char* file : std::span(required(files, "files"), file_count)) {
      paths.emplace_back(required(file, "a file's name"));
    }
    *runner = new kiln_runner{
        kiln::Runner(kiln::Package::load(paths), options ? *options : kiln_options())};
  });
}

kiln_status kiln_runner_load_bytes(const void* bytes, size_t size, const kiln_options* options,
                                   kiln_runner** runner) {
  return guarded([&] {
    *required(runner, "runner") = nullptr;
    const std::span contents(static_cast<const std::byte*>(required(bytes, "bytes")), size);
    *runner = new kiln_runner{
        kiln::Runner(kiln::Package::from_bytes(contents), options ? *options : kiln_options())};
  });
}

const char* kiln_runner_metadata(const kiln_runner* runner, const char* key) {
  if (!runner || !key) return nullptr;
  for (const auto& [name, value] : runner->runner.package().model_metadata().properties) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

void kiln_runner_free(kiln_runner* runner) { delete runner; }

const kiln_tensor* kiln_runner_inputs(const kiln_runner* runner, size_t* count) {
  return TensorList::read(runner ? &runner->inputs : nullptr, count);
}

const kiln_tensor* kiln_runner_outputs(const kiln_runner* runner, size_t* count) {
  return TensorList::read(runner ? &runner->outputs : nullptr, count);
}

kiln_status kiln_runner_run(const kiln_runner* runner, const kiln_tensor* inputs,
                            size_t input_count, int64_t timeout_ns, kiln_result** result) {
  return guarded([&] {
    *required(result, "result") = nullptr;
    const kiln::Runner& target = required(runner, "runner")->runner;
    if (input_count > 0) required(inputs, "inputs");
    const std::vector<kiln::Datum> outputs = target.run_in_order(
        kiln::to_inputs(target, {inputs, input_count}), kiln::with_timeout(timeout_ns));
    auto made = std::make_unique<kiln_result>();
    for (size_t i = 0; i < outputs.size(); ++i) {
      made->outputs.add_value(target.package().outputs()[i].name, outputs[i].tensor());
    }
    *result = made.release();
  });
}

kiln_status kiln_runner_run_into(const kiln_runner* runner, const kiln_tensor* inputs,
                                 size_t input_count, const kiln_tensor* outputs,
                                 size_t output_count, int64_t timeout_ns) {
  return guarded([&] {
    const kiln::Runner& target = required(runner, "runner")->runner;
    if (input_count > 0) required(inputs, "inputs");
    if (output_count > 0) required(outputs, "outputs");
    kiln::RunOptions options = kiln::with_timeout(timeout_ns);
    kiln::add_outputs(target, {outputs, output_count}, options);
    target.run_in_order(kiln::to_inputs(target, {inputs, input_count}), options);
  });
}

const kiln_tensor* kiln_result_outputs(const kiln_result* result, size_t* count) {
  return TensorList::read(result ? &result->outputs : nullptr, count);
}

void kiln_result_free(kiln_result* result) { delete result; }
