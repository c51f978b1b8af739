#include "kernels/gpu/indexing.h"

namespace kiln::gpu {

std::string fault_functions() {
  return std::string(Fault::kSource) + R"(
#define FAULTS BUFFER(fault), int instruction
#define CHECKED(index, size) checked(index, size, fault_memory, fault_offset, instruction)

FUNCTION int checked(i64 index, int size, FAULTS) {
  OUTPUT(Fault, fault);
  if (index >= -size && index < size) return (int)(index < 0 ? index + size : index);
  if (ATOMIC_COMPARE_SWAP(&fault->instruction, 0, instruction) == 0) {
    fault->axis_size = size;
    fault->index = index;
  }
  return -1;
}
)";
}

std::string pick_functions() {
  return any_type_access() + fault_functions() + R"(
#define PICKS BUFFER(indices), FAULTS, int index_type, Axes shape, Axes x_strides, \
    Axes index_strides, int depth, Axes picked_sizes, Axes picked_strides
#define PICKED(i) picked(i, indices_memory, indices_offset, fault_memory, fault_offset, instruction, \
    index_type, shape, x_strides, index_strides, depth, picked_sizes, picked_strides)

FUNCTION int picked(int element, PICKS) {
  INPUT(char, indices);
  const Axes at = position_of(element, shape);
  const int first_index = offset_of(at, index_strides);
  int offset = offset_of(at, x_strides);
  for (int i = 0; i < depth; ++i) {
    const int index =
        CHECKED(load_integer(indices, first_index + i, index_type), picked_sizes.at[depth - 1 - i]);
    if (index < 0) return -1;
    offset += index * picked_strides.at[depth - 1 - i];
  }
  return offset;
}
)";
}

std::vector<Argument> pick_arguments(const KernelCall& call, Queue& queue, const Walk& walk,
                                     int64_t axis, int64_t depth) {
  const IntsView shape = call.input(0).shape;
  const TensorView indices = call.input(1);
  const Extents strides = row_major_strides(shape);
  const Queue::Signature signature = queue.sign_faults();
  return {indices,
          signature.fault,
          signature.instruction,
          indices.dtype,
          walk.shape,
          walk.strides[0],
          walk.strides[1],
          depth,
          innermost_first(shape.subspan(axis, depth)),
          innermost_first(IntsView(strides).subspan(axis, depth))};
}

Walk element_walk(const KernelCall& call, int64_t axis) {
  const IntsView shape = call.input(1).shape;
  Extents strides = row_major_strides(call.input(0).shape);
  strides[axis] = 0;
  return Walk(shape, {strides, row_major_strides(shape)});
}

}  // namespace kiln::gpu
