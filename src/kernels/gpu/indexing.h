#pragma once

#include <string>
#include <vector>

#include "kernels/gpu/plan.h"

// What gathers and scatters share. Input 0 is x, and input 1 has the indices.

namespace kiln::gpu {

/// Declares `FAULTS`, which stands among a kernel's parameters for a `Signature`, and
/// `CHECKED(index, size)`, which is the index counted from the start, or -1 once it is reported.
std::string fault_functions();

/// Also declares `any_type_access`, `PICKS` for the parameters that `pick_arguments` fills, and
/// `PICKED(i)`: the element of x that place i of the walk picks, or -1.
std::string pick_functions();

/// `walk` has the strides of x and of the indices, which pick along `depth` axes from `axis` on.
std::vector<Argument> pick_arguments(const KernelCall& call, Queue& queue, const Walk& walk,
                                     int64_t axis, int64_t depth);

/// For indices that each replace their own coordinate along `axis`.
Walk element_walk(const KernelCall& call, int64_t axis);

inline Extents three(int64_t outer, int64_t middle, int64_t inner) {
  return IntsView(std::array{outer, middle, inner});
}

}  // namespace kiln::gpu
