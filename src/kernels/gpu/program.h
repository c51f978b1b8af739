#pragma once

#include <string>

#include "common/op_defs/fused.h"
#include "kernels/gpu/plan.h"

namespace kiln::gpu {

/// A program's constants are arguments, so programs that differ only in them share a kernel.
KILN_GPU_STRUCT(Constants, float at[32];);

Constants constants_of(const ElementwiseProgram& program);

/// Prints `float program(float x0, float x1, ..., Constants constants)`. Throws if the program is
/// malformed.
std::string print_program(const ElementwiseProgram& program);

/// Prints `EPILOGUE`, which stands last among a kernel's parameters, and `FINISH(i, column, sum)`,
/// which stores result `i` as `epilogue` says. It must follow `storage`.
std::string print_epilogue(const EpilogueAttrs& epilogue);

/// Launches a kernel with `arguments` and then those of its `EPILOGUE`, for an op whose inputs 2
/// and 3 are a bias and a residual.
void launch_with_epilogue(const EpilogueAttrs& epilogue, const KernelCall& call, Queue& queue,
                          int64_t groups, std::vector<Argument> arguments, int kernel = 0);

/// The plan of a `GpuElementwise`.
Plan program_plan(const ElementwiseProgram& program, DType dtype);

}  // namespace kiln::gpu
