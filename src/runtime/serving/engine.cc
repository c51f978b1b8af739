#include "runtime/serving/engine.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/core/core_turn.h"
#include "runtime/core/inputs.h"
#include "runtime/devices/builtin.h"
#include "runtime/serving/named_data.h"
#include "runtime/serving/static_cache.h"
#include "runtime/serving/stream_state.h"

namespace kiln::serving {
namespace {

constexpr int kMaxReplicas = 1024;

/// Carries the reason for stopping out of a run. An `Error` would lose its type on the way.
struct Interruption : std::exception {
  explicit Interruption(std::exception_ptr reason) : reason(std::move(reason)) {}

  std::exception_ptr reason;
};

int count_devices(const Package& package) {
  std::set<std::string> devices;
  for (const Partition& partition : package.partitions()) devices.insert(partition.device);
  return std::max(1, static_cast<int>(devices.size()));
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved, through make_unique.
Engine::Engine(Package package, const RunnerOptions& options)
    : main_program_(contents_of(package).main_program()),
      has_state_(contents_of(package).plans[main_program_].mutates),
      shares_cores_(options.shares_cores),
      step_(DecoderStep::of(package)),
      queue_size_(options.queue_size),
      trace_(options.trace) {
  if (options.replicas < 1 || options.replicas > kMaxReplicas) {
    fail("the number of replicas must be from 1 to {}, not {}", kMaxReplicas, options.replicas);
  }
  if (queue_size_ < 1) fail("queue_size must be at least 1, not {}", queue_size_);
  // Steps that change the weights cannot overlap, and one worker keeps them in order.
  if (!has_state_) max_in_flight_ = options.replicas * count_devices(package);

  const int threads =
      options.threads != 0 ? options.threads : std::max(1, available_cores() / options.replicas);
  replicas_.emplace_back().loaded = std::make_unique<LoadedPackage>(
      std::move(package), runtime_registry(), threads, Plugins(options.plugins));
  if (const int capacity = first_replica().capacity(); capacity > 0) {
    if (options.replicas > 1) {
      fail(
          "replicas would overrun the memory that the package's device file planned; ask for "
          "'contexts' or 'saturate' in that file");
    }
    if (!has_state_) max_in_flight_ = capacity;
  }
  freeze(options.frozen_inputs, options.batching.has_value());
  while (std::ssize(replicas_) < options.replicas) {
    replicas_.emplace_back().loaded = first_replica().replica(runtime_registry());
  }

  if (!options.batching) return;
  with_context([] { return "cannot batch"; },
               [&] {
                 if (has_state_) fail("each run of the package changes its weights");
                 batch_timeout_ = options.batching->timeout;
                 if (batch_timeout_.count() < 0) fail("the timeout must not be negative");
                 batcher_.emplace(*options.batching, this->package(), frozen_);
               });
}

void Engine::freeze(const NamedData& values, bool is_batched) {
  NamedData others = values;
  for (const Anchor& input : package().inputs()) {
    std::optional<Datum>& frozen = frozen_.emplace_back();
    if (const auto value = others.extract(input.name)) {
      check_input(input, value.mapped());
      frozen = without_views(is_batched ? on_host(value.mapped()) : value.mapped());
    } else {
      inputs_.push_back(input);
    }
  }
  std::map<std::string, Tensor> weights;
  for (const auto& [name, value] : others) {
    if (value.kind() != Kind::kTensor ||
        (elements_of(value).size > 0 && !elements_of(value).data)) {
      fail("frozen input '{}' is no input of the model's, and no tensor to replace a weight", name);
    }
    weights.emplace(name, on_host(value).tensor());
  }
  first_replica().load_weights(weights);
}

std::vector<Datum> Engine::with_frozen(std::span<const Datum> inputs) const {
  if (inputs.size() != inputs_.size()) {
    fail("{} inputs were given, but the model's are {}", inputs.size(), quoted_names(inputs_));
  }
  std::vector<Datum> all;
  all.reserve(frozen_.size());
  auto next = inputs.begin();
  for (const std::optional<Datum>& frozen : frozen_) all.push_back(frozen ? *frozen : *next++);
  return all;
}

std::vector<Datum> Engine::output_memory(const RunOptions& options) const {
  if (options.outputs.empty() && options.device_outputs.empty()) return {};
  std::vector<Datum> memory(package().outputs().size());
  for (const auto& [name, tensor] : options.outputs) {
    memory[index_of(package().outputs(), name, "output")] = tensor;
  }
  for (const auto& [name, tensor] : options.device_outputs) {
    if (options.outputs.contains(name)) fail("memory is given twice for output '{}'", name);
    memory[index_of(package().outputs(), name, "output")] = tensor;
  }
  return memory;
}

void Engine::require_host_memory(std::span<const Datum> inputs, const RunOptions& options) {
  if (!is_on_host(options) || std::ranges::any_of(inputs, &Datum::is_on_device)) {
    fail("a runner that batches requests takes and gives tensors only in the host's memory");
  }
}

std::optional<Ints> Engine::shared_cache_lengths(std::span<const Datum> inputs,
                                                 const RunOptions& options) const {
  if (!step_ || options.outputs.empty()) return std::nullopt;
  const std::vector<Datum> memory = output_memory(options);
  const auto is_shared = [&](const DecoderStep::Layer& layer) {
    return is_same_memory(inputs[layer.keys], memory[layer.present_keys]) &&
           is_same_memory(inputs[layer.values], memory[layer.present_values]);
  };
  if (!std::ranges::all_of(step_->layers(), is_shared)) return std::nullopt;
  const PackageContents& contents = contents_of(package());
  check_inputs(contents, contents.programs[main_program_], inputs);
  check_output_memory(contents, contents.programs[main_program_], inputs, memory);
  return static_cache_lengths(*step_, inputs, options);
}

Engine::Replica& Engine::claim_replica() {
  const auto load = [](const Replica& replica) { return replica.runs_in_progress.load(); };
  for (;;) {
    Replica* best = &replicas_[0];
    int least = load(*best);
    for (auto other = replicas_.begin() + 1; least > 0 && other != replicas_.end(); ++other) {
      if (const int runs = load(*other); runs < least) best = &*other, least = runs;
    }
    if (best->runs_in_progress.compare_exchange_weak(least, least + 1)) return *best;
  }
}

const LoadedPackage& Engine::Replica::loaded_step() {
  std::call_once(loads_step, [&] {
    step = loaded->beside(make_package(*contents_of(loaded->package()).decoder->step),
                          runtime_registry(), loaded->threads());
    has_step = true;
  });
  return *step;
}

void Engine::release_memory() const {
  for (const Replica& replica : replicas_) {
    replica.loaded->release_memory();
    if (replica.has_step) replica.step->release_memory();
  }
}

std::vector<Datum> Engine::run_main(std::span<const Datum> inputs, RunControl control) {
  const auto release = [](Replica* replica) { --replica->runs_in_progress; };
  const std::unique_ptr<Replica, decltype(release)> claimed(
      replicas_.size() > 1 ? &claim_replica() : nullptr, release);
  Replica& replica = claimed ? *claimed : replicas_[0];
  const LoadedPackage& loaded = control.batch ? replica.loaded_step() : *replica.loaded;
  const int program = control.batch ? contents_of(loaded.package()).main_program() : main_program_;
  const CoreTurn turn(shares_cores_ ? loaded.threads() : 0);
  ++counters_.runs;
  control.trace = trace_ ? &*trace_ : nullptr;
  try {
    return loaded.run(program, inputs, control);
  } catch (const Interruption& interruption) {
    std::rethrow_exception(interruption.reason);
  }
}

std::exception_ptr Engine::reason_to_drop(const RunOptions& options, bool is_job) const {
  if (std::exception_ptr reason = reason_to_stop(options)) return reason;
  return is_job && are_jobs_interrupted_ ? closed_error() : nullptr;
}

std::vector<Datum> Engine::run_alone(std::span<const Datum> inputs, const RunOptions& options,
                                     StreamState* stream, bool is_job) {
  const auto run = [&](std::span<const Datum> completed, const RaggedBatch* batch = nullptr) {
    const std::vector<Datum> memory = batch ? std::vector<Datum>() : output_memory(options);
    RunControl control{.outputs = memory,
                       .batch = batch,
                       .destination = options.device.empty() ? nullptr : &gpu_named(options.device),
                       .stays = stream && !batch ? &stream->kept_outputs() : nullptr};
    if (!is_job && !options.deadline && !options.stop.stop_possible()) {
      return run_main(completed, control);
    }
    if (const auto reason = reason_to_drop(options, is_job)) std::rethrow_exception(reason);
    if (has_state_) return run_main(completed, control);

    const std::function<void()> interrupt = [&] {
      if (auto reason = reason_to_drop(options, is_job)) throw Interruption(std::move(reason));
    };
    control.interrupt = &interrupt;
    std::vector<Datum> outputs = run_main(completed, control);
    if (const auto reason = reason_to_stop(options)) std::rethrow_exception(reason);
    return outputs;
  };
  const auto run_step = [&](std::span<const Datum> operands, const RaggedBatch& batch) {
    return run(operands, &batch);
  };
  if (stream) return stream->step(inputs, options, run, run_step);
  if (const std::optional<Ints> lengths = shared_cache_lengths(inputs, options))
    return append_to_static_cache(*step_, inputs, *lengths, options, run_step);
  return batcher_ && batcher_->has_fixed_rows() ? run_without_rows(inputs, options) : run(inputs);
}

std::vector<Datum> Engine::run_without_rows(std::span<const Datum> inputs,
                                            const RunOptions& options) {
  const BatchShape shape = batcher_->shape_of(inputs);
  const std::array<Rows, 1> none = {{{inputs, &shape}}};
  std::vector<Datum> outputs =
      batcher_->scatter(none, run_main(batcher_->gather(none), {})).front();
  const std::vector<Datum> memory = output_memory(options);
  for (size_t i = 0; i < memory.size(); ++i) {
    if (memory[i].kind() != Kind::kTensor) continue;
    fill_output_memory(package().outputs()[i].name, memory[i], outputs[i]);
    outputs[i] = memory[i];
  }
  return outputs;
}

std::vector<Datum> Engine::run_now(std::span<const Datum> inputs, const RunOptions& options,
                                   StreamState* stream) {
  if (inputs.size() == frozen_.size() && inputs.size() == inputs_.size()) {
    return run_alone(inputs, options, stream, false);
  }
  return run_alone(with_frozen(inputs), options, stream, false);
}

void Engine::prepare(Request& request) const {
  try {
    request.inputs = with_frozen(request.inputs);
    if (!batcher_ || request.stream) return;
    require_host_memory(request.inputs, request.options);
    BatchShape shape = batcher_->shape_of(request.inputs);
    if (!request.options.outputs.empty()) {
      const PackageContents& contents = contents_of(package());
      check_output_memory(contents, contents.programs[main_program_], request.inputs,
                          output_memory(request.options));
    }
    if (shape.rows > 0) request.batch = std::move(shape);
  } catch (const Error&) {
    request.error = std::current_exception();
  }
}

void Engine::run_batch(std::span<RequestPart> parts) {
  const auto is_unwanted = [&](const RequestPart& part) {
    return are_jobs_interrupted_ || should_stop(part.request->options);
  };
  const std::function<void()> interrupt = [&] {
    if (std::ranges::all_of(parts, is_unwanted)) throw Interruption(closed_error());
  };
  std::exception_ptr error;
  try {
    std::vector<Rows> rows;
    for (const RequestPart& part : parts) {
      rows.push_back({part.request->inputs, &*part.request->batch, part.begin, part.end});
    }
    auto shares =
        batcher_->scatter(rows, run_main(batcher_->gather(rows), {.interrupt = &interrupt}));
    for (size_t i = 0; i < parts.size(); ++i) parts[i].outputs = std::move(shares[i]);
  } catch (...) {
    error = std::current_exception();
  }

  for (RequestPart& part : parts) {
    part.error = reason_to_drop(part.request->options, error != nullptr);
    if (part.error || !error) continue;
    // Only a run of its own can tell whether this request was the bad one.
    if (parts.size() > 1) {
      run_batch({&part, 1});
    } else {
      part.error = std::exchange(error, nullptr);
    }
  }
}

void Engine::run(Job& job) {
  RequestPart& first = job[0];
  const Request& request = *first.request;
  if (request.batch) return run_batch(job);
  try {
    first.outputs = run_alone(request.inputs, request.options, request.stream.get(), true);
  } catch (...) {
    first.error = std::current_exception();
  }
}

std::vector<Datum> Engine::collect_outputs(Request& request) const {
  if (!request.batch) return std::move(request.results.at(0));
  std::vector<std::vector<Datum>> parts;
  for (auto& result : request.results) parts.push_back(std::move(result.second));
  std::vector<Datum> outputs = batcher_->join(std::move(parts));
  // Some may be inputs, which a failure must leave alone.
  for (const auto& [name, memory] : request.options.outputs)
    check_output_shape(name, memory, outputs[index_of(package().outputs(), name, "output")]);
  for (const auto& [name, memory] : request.options.outputs) {
    Datum& output = outputs[index_of(package().outputs(), name, "output")];
    copy_elements(std::exchange(output, memory), memory);
  }
  return outputs;
}

void Engine::finish(Request& request) {
  std::vector<Datum> outputs;
  std::exception_ptr error = std::move(request.error);
  try {
    if (!error) outputs = collect_outputs(request);
  } catch (...) {
    error = std::current_exception();
  }
  counters_.add(error, request.arrival);
  request.inputs.clear();
  request.options.outputs.clear();
  request.options.device_outputs.clear();
  if (request.stream) {
    ++request.stream->completing;
    --request.stream->unfinished;
  }
  try {
    std::exchange(request.done, nullptr)(std::move(outputs), std::move(error));
  } catch (...) {
    ++counters_.callback_errors;
  }
  if (request.stream) --request.stream->completing;
}

}  // namespace kiln::serving
