#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "kernels/gpu/launch.h"
#include "kiln/dtype.h"

// Kernels are written once, in the C that OpenCL C 1.2 and CUDA C++ share, with a few macros for
// the rest. Only text of this layer and numbers are ever printed, never a name from a model.

namespace kiln::gpu {

enum class Dialect : uint8_t { kOpenCl, kCuda };

/// One kernel, in no dialect yet.
struct Source {
  /// `parts` are joined, and must hold `KERNEL(name)`.
  Source(std::string_view name, std::initializer_list<std::string_view> parts,
         int threads = kMaxThreads);

  /// The function to look up in the built program.
  std::string entry;
  std::string text;
  /// The size of work-group that suits it. A device may allow fewer, so `THREADS` says how many.
  int threads;
};

/// A whole program, ready for the compiler.
std::string print(const Source& source, Dialect dialect, int threads);

/// Whether kernels can compute with elements of this type, and not only move them.
bool is_arithmetic(DType dtype);

/// For kernels built for one element type: declares `stored` (an element in memory), `number`
/// (float or i64), its `LOWEST` and `HIGHEST` values, `load(x, i)` and `store(y, i, value)`.
std::string storage(DType dtype);

/// Declares `Sum`, `sum_of(value)` and `add_to(sum, term)`, whose `value` is as accurate after
/// millions of terms as after a few. It must follow `storage`.
std::string_view compensated_sums();

/// For kernels that are told their types as they run: `load_float`, `load_integer`, `store_float`
/// and `store_integer`, which convert as `Cast` does.
std::string any_type_access();

/// For kernels that move elements: `load_bits(x, i, bytes)` and `store_bits(y, i, bytes, bits)`.
std::string_view bit_access();

/// `#define name value`, so that a kernel and its launch read one constant.
std::string define(std::string_view name, int64_t value);
template <class Enum>
  requires std::is_enum_v<Enum>
std::string define(std::string_view name, Enum value) {
  return define(name, static_cast<int64_t>(value));
}

}  // namespace kiln::gpu
