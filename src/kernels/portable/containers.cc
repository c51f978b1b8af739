#include "common/op_defs/containers.h"

#include "kernels/portable/data_dependent_shapes.h"

namespace kiln::portable {
namespace {

std::span<const Tensor> items_of(const KernelCall& call) {
  return call.input(0).container->items();
}

void set_result(KernelCall& call, Container container) {
  *call.output(0).container = std::move(container);
}

/// Input `index` as a place in [0, end).
int64_t position_in(const KernelCall& call, int index, int64_t length, int64_t end) {
  return checked_position(*call.input(index).as<int64_t>(), length, end);
}

/// A container's strings die with it, while a tensor's must last as long as the request.
void keep_strings(const TensorView& tensor, KernelCall& call) {
  if (tensor.dtype != DType::kString) return;
  for (std::string_view& text : std::span(tensor.as<std::string_view>(), tensor.size)) {
    text = call.keep(std::string(text));
  }
}

void hand_on_item(const DataDependentShapes& shapes, const Tensor& item, KernelCall& call) {
  const TensorView view = view_of(item);
  hand_on(shapes, {&view, 1}, call);
  keep_strings(call.output(0), call);
}

void copy_rows(const std::byte* source, size_t source_stride, std::byte* target,
               size_t target_stride, int64_t rows, size_t row_bytes) {
  if (row_bytes == 0) return;
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(source + row * source_stride, row_bytes, target + row * target_stride);
  }
}

/// The bytes in one step along `axis`.
size_t step_bytes(const TensorView& x, int64_t axis) {
  return x.size_between(axis + 1, x.rank()) * element_size(x.dtype);
}

void run_make_sequence(const MakeSequence& /*op*/, KernelCall& call) {
  std::vector<Tensor> items;
  items.reserve(call.input_count());
  for (int i = 0; i < call.input_count(); ++i) items.push_back(call.input(i).clone());
  set_result(call, Container(std::move(items)));
}

void run_insert(const SequenceInsert& /*op*/, KernelCall& call) {
  const std::span<const Tensor> old = items_of(call);
  const int64_t length = std::ssize(old);
  const int64_t position = call.has_input(2) ? position_in(call, 2, length, length + 1) : length;
  Tensor item = call.input(1).clone();
  if (position == length)
    return set_result(call, call.input(0).container->appended(std::move(item)));
  std::vector<Tensor> items(old.begin(), old.end());
  items.insert(items.begin() + position, std::move(item));
  set_result(call, Container(std::move(items)));
}

void run_erase(const SequenceErase& /*op*/, KernelCall& call) {
  const std::span<const Tensor> old = items_of(call);
  std::vector<Tensor> items(old.begin(), old.end());
  items.erase(items.begin() + position_in(call, 1, std::ssize(old), std::ssize(old)));
  set_result(call, Container(std::move(items)));
}

void run_at(const SequenceAt& op, KernelCall& call) {
  const std::span<const Tensor> items = items_of(call);
  hand_on_item(op.shapes, items[position_in(call, 1, std::ssize(items), std::ssize(items))], call);
}

void run_length(const SequenceLength& /*op*/, KernelCall& call) {
  *call.output(0).as<int64_t>() = std::ssize(items_of(call));
}

Ints piece_lengths(const SplitToSequence& op, const KernelCall& call, int64_t total) {
  Ints lengths;
  if (!call.has_input(1)) {
    const int64_t chunk = call.size(op.chunk);
    for (int64_t left = total; left > 0; left -= chunk) lengths.push_back(std::min(chunk, left));
    return lengths;
  }
  const TensorView given = call.input(1);
  lengths.assign(given.as<int64_t>(), given.as<int64_t>() + given.size);
  int64_t sum = 0;
  for (const int64_t length : lengths) {
    if (length < 0) fail("a piece cannot have the length {}", length);
    sum = checked_add(sum, length);
  }
  if (sum != total) fail("the pieces add up to {}, but the axis has size {}", sum, total);
  return lengths;
}

void run_split(const SplitToSequence& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const size_t step = step_bytes(x, op.axis);
  const std::byte* next = x.as<std::byte>();
  std::vector<Tensor> pieces;
  for (const int64_t length : piece_lengths(op, call, x.dim(op.axis))) {
    Ints shape(x.shape.begin(), x.shape.end());
    shape[op.axis] = length;
    if (op.drop_axis) shape.erase(shape.begin() + op.axis);
    Tensor piece(x.dtype, std::move(shape));
    copy_rows(next, x.dim(op.axis) * step, static_cast<std::byte*>(piece.data()), length * step,
              x.size_between(0, op.axis), length * step);
    next += length * step;
    pieces.push_back(x.dtype == DType::kString ? piece.clone() : std::move(piece));
  }
  set_result(call, Container(std::move(pieces)));
}

Ints joined_shape(const ConcatSequence& op, std::span<const Tensor> items) {
  if (items.empty()) fail("the sequence is empty");
  const Tensor& first = items.front();
  const size_t rank = op.shapes.results.at(0).sizes.size() - (op.new_axis ? 1 : 0);
  int64_t length = 0;
  for (const Tensor& item : items) {
    if (item.shape().size() != rank) {
      fail("found a tensor of shape {}, where the model declares rank {}", shape_text(item.shape()),
           rank);
    }
    bool fits = item.dtype() == first.dtype();
    for (size_t axis = 0; axis < rank; ++axis) {
      fits &= item.shape()[axis] == first.shape()[axis] || (axis == op.axis && !op.new_axis);
    }
    if (!fits) {
      fail("cannot join {}{} and {}{} along axis {}", dtype_name(first.dtype()),
           shape_text(first.shape()), dtype_name(item.dtype()), shape_text(item.shape()), op.axis);
    }
    length = checked_add(length, op.new_axis ? 1 : item.shape()[op.axis]);
  }
  Ints shape = first.shape();
  if (op.new_axis) shape.insert(shape.begin() + op.axis, 1);
  shape[op.axis] = length;
  return shape;
}

void run_concat(const ConcatSequence& op, KernelCall& call) {
  const std::span<const Tensor> items = items_of(call);
  const Ints shape = joined_shape(op, items);
  const TensorView joined{items.front().dtype(), shape};
  bind_shapes(op.shapes, {&joined, 1}, call);

  const TensorView y = call.output(0);
  const size_t step = step_bytes(y, op.axis);
  std::byte* next = y.as<std::byte>();
  for (const Tensor& item : items) {
    const size_t row_bytes = step * (op.new_axis ? 1 : item.shape()[op.axis]);
    copy_rows(static_cast<const std::byte*>(item.data()), row_bytes, next, y.dim(op.axis) * step,
              y.size_between(0, op.axis), row_bytes);
    next += row_bytes;
  }
  keep_strings(y, call);
}

void run_make_optional(const MakeOptional& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  set_result(call, x.container ? *x.container : Container(std::vector{x.clone()}));
}

void run_make_none(const MakeNone& /*op*/, KernelCall& call) { set_result(call, {}); }

void run_has_value(const HasValue& /*op*/, KernelCall& call) {
  *call.output(0).as<bool>() = call.input(0).container->has_value();
}

void run_unwrap(const Unwrap& op, KernelCall& call) {
  const Container& optional = *call.input(0).container;
  if (!optional.has_value()) fail("the optional holds nothing");
  if (!op.is_tensor) return set_result(call, optional);
  hand_on_item(op.shapes, optional.items().front(), call);
}

}  // namespace

struct ContainerKernels {
  static constexpr std::array kEntries = {
      kernel<MakeSequence, run_make_sequence>(),
      kernel<SequenceInsert, run_insert>(),
      kernel<SequenceErase, run_erase>(),
      kernel<SequenceAt, run_at>(),
      kernel<SequenceLength, run_length>(),
      kernel<SplitToSequence, run_split>(),
      kernel<ConcatSequence, run_concat>(),
      kernel<MakeOptional, run_make_optional>(),
      kernel<MakeNone, run_make_none>(),
      kernel<HasValue, run_has_value>(),
      kernel<Unwrap, run_unwrap>(),
  };
};

KernelList container_kernels() { return list_of<ContainerKernels>(); }

}  // namespace kiln::portable
