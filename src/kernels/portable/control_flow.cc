#include "common/op_defs/control_flow.h"

#include <memory_resource>

#include "kernels/portable/data_dependent_shapes.h"

namespace kiln::portable {
namespace {

bool truth(const TensorView& condition) { return *condition.as<uint8_t>() != 0; }

void append_inputs(auto& views, const KernelCall& call, int begin, int end) {
  views.reserve(views.size() + end - begin);
  for (int i = begin; i < end; ++i) views.push_back(call.input(i));
}

/// Aligned memory that grows by doubling, since a loop's needs are not known before it runs.
class GrowingBuffer {
 public:
  std::byte* data() const { return memory_.get(); }
  void clear() { size_ = 0; }

  void append(const TensorView& tensor) {
    const size_t size = size_ + tensor.byte_size();
    if (size > capacity_) {
      capacity_ = std::max(size, 2 * capacity_);
      std::shared_ptr<std::byte> larger = allocate(capacity_);
      std::copy_n(data(), size_, larger.get());
      memory_ = std::move(larger);
    }
    std::copy_n(tensor.as<std::byte>(), tensor.byte_size(), data() + size_);
    size_ = size;
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

/// A copy of one of an iteration's results.
class CarriedCopy {
 public:
  TensorView take(const TensorView& value) {
    if (value.container) {
      container_ = *value.container;
      return {.dtype = value.dtype, .container = &container_};
    }
    shape_ = value.shape;
    elements_.clear();
    elements_.append(value);
    return {value.dtype, shape_, value.size, elements_.data()};
  }

 private:
  Extents shape_;
  GrowingBuffer elements_;
  Container container_;
};

/// Gathers one tensor from each iteration.
class Collector {
 public:
  explicit Collector(Loop::Collect mode) : mode_(mode) {}

  void add(const TensorView& tensor) {
    if (mode_ == Loop::Collect::kInSequence) {
      sequence_ = sequence_.appended(tensor.clone());
      return;
    }
    if (shape_.empty()) {
      dtype_ = tensor.dtype;
      shape_.push_back(0);
      for (const int64_t size : tensor.shape) shape_.push_back(size);
    }
    const IntsView first = IntsView(shape_).subspan(1);
    if (!std::ranges::equal(tensor.shape, first)) {
      fail("a scan output must keep its shape, but is {} at first and {} in iteration {}",
           shape_text(first), shape_text(tensor.shape), shape_[0]);
    }
    elements_.append(tensor);
    ++shape_[0];
  }

  TensorView result() {
    if (mode_ == Loop::Collect::kInSequence) return {.container = &sequence_};
    return {dtype_, shape_, product(shape_), elements_.data()};
  }

  /// For a loop that never ran: the sizes that only an iteration could tell are 0.
  void set_empty(DType dtype, const Extents& shape) {
    dtype_ = dtype;
    shape_ = shape;
  }

 private:
  Loop::Collect mode_;
  DType dtype_ = DType::kFloat32;
  Extents shape_;
  GrowingBuffer elements_;
  Container sequence_{std::vector<Tensor>()};
};

bool is_same_tensor(const TensorView& a, const TensorView& b) {
  return !a.container && !b.container && a.data == b.data && std::ranges::equal(a.shape, b.shape);
}

void run_if(const If& op, KernelCall& call) {
  const bool taken = truth(call.input(0));
  const int split = 1 + op.then_captures;
  std::array<std::byte, 64 * sizeof(TensorView)> room;
  std::pmr::monotonic_buffer_resource on_stack(room.data(), room.size());
  std::pmr::vector<TensorView> arguments(&on_stack);
  append_inputs(arguments, call, taken ? 1 : split, taken ? split : call.input_count());
  hand_on(op.shapes, call.run_region(taken ? 0 : 1, arguments), call);
}

void run_loop(const Loop& op, KernelCall& call) {
  const int64_t limit = *call.input(0).as<int64_t>();
  int64_t iteration = 0;
  std::vector<TensorView> arguments = {{DType::kInt64, {}, 1, &iteration}};
  append_inputs(arguments, call, 2, call.input_count());
  const std::span carried = std::span(arguments).subspan(1, op.carried);

  // A result may be a view of any argument, so each value takes turns between two copies.
  std::vector<std::pair<CarriedCopy, CarriedCopy>> copies(carried.size());
  std::vector<bool> takes_first(carried.size());
  std::vector<Collector> collectors(call.output_count() - op.carried, Collector(op.collect));
  for (bool goes_on = truth(call.input(1)); goes_on && iteration < limit; ++iteration) {
    const std::span<const TensorView> results = call.run_region(0, arguments);
    goes_on = truth(results[0]);
    for (size_t i = 0; i < collectors.size(); ++i) collectors[i].add(results[1 + op.carried + i]);
    for (size_t i = 0; i < carried.size(); ++i) {
      if (is_same_tensor(results[1 + i], carried[i])) continue;
      takes_first[i].flip();
      carried[i] = (takes_first[i] ? copies[i].first : copies[i].second).take(results[1 + i]);
    }
  }

  std::vector<TensorView> results(carried.begin(), carried.end());
  for (Collector& collector : collectors) {
    const DataDependentShapes::Shape& shape = op.shapes.results.at(results.size());
    if (iteration == 0 && op.collect == Loop::Collect::kStacked) {
      collector.set_empty(shape.dtype, call.sizes(shape.sizes));
    }
    results.push_back(collector.result());
  }
  hand_on(op.shapes, results, call);
}

void run_guard(const Guard& op, KernelCall& call) {
  if (truth(call.input(0)) != op.expected) fail("{}", op.message);
}

}  // namespace

struct ControlFlowKernels {
  static constexpr std::array kEntries = {kernel<If, run_if>(), kernel<Loop, run_loop>(),
                                          kernel<Guard, run_guard>()};
};

KernelList control_flow_kernels() { return list_of<ControlFlowKernels>(); }

}  // namespace kiln::portable
