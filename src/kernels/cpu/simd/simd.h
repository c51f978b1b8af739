#pragma once

#include "kernels/cpu/simd/instruction_set.h"

// Chooses the instruction sets that the kernels are built for. Include this before any Highway
// header. The others either add nothing for float32, or have vectors of unknown size, which cannot
// be kept in arrays.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

/// The version of a per-target function to call on this processor. Highway's own dispatch needs its
/// shared library, which spends 9 ms calibrating a timer whenever a process starts.
#define KILN_DISPATCH(function)                                             \
  choose_version(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_NEON(function), \
                 HWY_CHOOSE_SSE4(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

/// The address of each target's version of a constant, with the widest vectors first. It is null
/// for a target that the build lacks.
#define KILN_EACH_TARGET(name)                                                                 \
  {HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_SSE4(name), HWY_CHOOSE_NEON(name), \
   &HWY_STATIC_DISPATCH(name)}

/// Goes before a function whose loop holds several long chains of dependent operations, more than
/// the processor can look across. GCC interleaves them only when asked.
#if defined(__GNUC__) && !defined(__clang__)
#define KILN_INTERLEAVE __attribute__((optimize("schedule-insns", "sched-pressure"), noinline))
#else
#define KILN_INTERLEAVE
#endif

/// Goes after the parameters of a lambda that handles vectors: it must share its caller's target.
#define KILN_SIMD_LAMBDA HWY_ATTR __attribute__((always_inline))
