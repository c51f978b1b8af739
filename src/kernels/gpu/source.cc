#include "kernels/gpu/source.h"

#include <algorithm>

namespace kiln::gpu {
namespace {

constexpr std::string_view kOpenCl = R"(
typedef long i64;
typedef unsigned long u64;
#define KERNEL(name) __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void kiln_##name
// Unless every call is inlined, PoCL 3.1 miscompiles the attention kernel.
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local __attribute__((aligned(16)))
#define IN_SHARED __local
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_MIN atomic_min
#define ATOMIC_COMPARE_SWAP atomic_cmpxchg

FUNCTION float load_half(GLOBAL const unsigned short* x, int i) {
  return vload_half(i, (GLOBAL const half*)x);
}
FUNCTION void store_half(GLOBAL unsigned short* y, int i, float value) {
  vstore_half_rte(value, i, (GLOBAL half*)y);
}
)";

// NVRTC has no headers of its own, so float16 is converted in PTX.
constexpr std::string_view kCuda = R"(
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL(name) extern "C" __global__ __launch_bounds__(THREADS) void kiln_##name
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define IN_SHARED
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define SYNC() __syncthreads()
#define ATOMIC_MIN atomicMin
#define ATOMIC_COMPARE_SWAP atomicCAS
#define INFINITY __int_as_float(0x7f800000)

FUNCTION float load_half(const unsigned short* x, int i) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x[i]));
  return value;
}
FUNCTION void store_half(unsigned short* y, int i, float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  y[i] = bits;
}
)";

constexpr std::string_view kCommon = R"(
// OpenCL cannot point into a buffer from the host, so each comes with an offset in bytes.
#define BUFFER(name) GLOBAL char* name##_memory, i64 name##_offset
#define INPUT(type, name) GLOBAL const type* name = (GLOBAL const type*)(name##_memory + name##_offset)
#define OUTPUT(type, name) GLOBAL type* name = (GLOBAL type*)(name##_memory + name##_offset)

#define ELEMENT (GROUP * THREADS + THREAD)
#define UNROLL _Pragma("unroll")

// NaN if either is.
#define MAXIMUM(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define MINIMUM(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

// The coordinates of element i of a dense tensor. Axes go from the innermost out.
FUNCTION Axes position_of(int i, Axes shape) {
  Axes position;
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    const int rest = i < shape.at[axis] ? 0 : i / shape.at[axis];
    position.at[axis] = i - rest * shape.at[axis];
    i = rest;
  }
  return position;
}

FUNCTION int offset_of(Axes position, Axes strides) {
  int offset = 0;
  UNROLL for (int axis = 0; axis < RANK; ++axis) offset += position.at[axis] * strides.at[axis];
  return offset;
}
)";

struct IntegerType {
  DType dtype;
  std::string_view spelling;
};

constexpr IntegerType kIntegerTypes[] = {
    {DType::kBool, "unsigned char"}, {DType::kUint8, "unsigned char"},
    {DType::kInt8, "signed char"},   {DType::kUint16, "unsigned short"},
    {DType::kInt16, "short"},        {DType::kUint32, "unsigned int"},
    {DType::kInt32, "int"},          {DType::kInt64, "i64"},
};

const IntegerType* find_integer_type(DType dtype) {
  const auto* found = std::ranges::find(kIntegerTypes, dtype, &IntegerType::dtype);
  return found == std::end(kIntegerTypes) ? nullptr : found;
}

/// What follows a value on its way to or from memory: any nonzero bool is 1.
std::string_view truth_test(DType dtype) { return dtype == DType::kBool ? " != 0" : ""; }

}  // namespace

Source::Source(std::string_view name, std::initializer_list<std::string_view> parts, int threads)
    : entry(fmt::format("kiln_{}", name)), threads(threads) {
  for (const std::string_view part : parts) text += part;
}

std::string print(const Source& source, Dialect dialect, int threads) {
  return fmt::format("{}{}{}{}{}{}", define("THREADS", threads), define("RANK", kMaxGpuRank),
                     dialect == Dialect::kCuda ? kCuda : kOpenCl, Axes::kSource, kCommon,
                     source.text);
}

bool is_arithmetic(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || find_integer_type(dtype);
}

std::string storage(DType dtype) {
  constexpr std::string_view kForm = R"(
typedef {} stored;
typedef {} number;
#define LOWEST ({})
#define HIGHEST ({})
FUNCTION number load(GLOBAL const stored* x, int i) {{ return {}; }}
FUNCTION void store(GLOBAL stored* y, int i, number value) {{ {}; }}
)";
  if (dtype == DType::kFloat32) {
    return fmt::format(kForm, "float", "float", "-INFINITY", "INFINITY", "x[i]", "y[i] = value");
  }
  if (dtype == DType::kFloat16) {
    return fmt::format(kForm, "unsigned short", "float", "-INFINITY", "INFINITY", "load_half(x, i)",
                       "store_half(y, i, value)");
  }
  const IntegerType* type = find_integer_type(dtype);
  if (!type) fail("GPU kernels do not compute in {}", dtype_name(dtype));
  const IntegerLimits limits = integer_limits(dtype);
  return fmt::format(kForm, type->spelling, "i64", limits.min == 0 ? "(i64)0" : "-HIGHEST - 1",
                     fmt::format("(i64){}", limits.max), fmt::format("x[i]{}", truth_test(dtype)),
                     fmt::format("y[i] = (stored)(value{})", truth_test(dtype)));
}

std::string_view compensated_sums() {
  return R"(
typedef struct { number value; number error; } Sum;

FUNCTION Sum sum_of(number value) {
  const Sum sum = {value, 0};
  return sum;
}

// What one addition rounds away goes into the next, unless the sum is no longer finite.
FUNCTION Sum add_to(Sum sum, number term) {
  term += sum.error;
  const number value = sum.value + term;
  const number part = value - sum.value;
  const number error = (sum.value - (value - part)) + (term - part);
  const Sum result = {value, error - error == 0 ? error : 0};
  return result;
}
)";
}

std::string any_type_access() {
  // Four-bit integers have a byte each, and are only ever read.
  std::string loads =
      fmt::format("    case {}: return x[i];\n    case {}: return (x[i] ^ 8) - 8;\n",
                  static_cast<int>(DType::kUint4), static_cast<int>(DType::kInt4));
  std::string stores;
  for (const auto& [dtype, spelling] : kIntegerTypes) {
    const int code = static_cast<int>(dtype);
    loads += fmt::format("    case {}: return ((GLOBAL const {}*)x)[i]{};\n", code, spelling,
                         truth_test(dtype));
    stores += fmt::format("    case {0}: ((GLOBAL {1}*)y)[i] = ({1})(value{2}); break;\n", code,
                          spelling, truth_test(dtype));
  }
  return define("FLOAT32", DType::kFloat32) + define("FLOAT16", DType::kFloat16) +
         define("BOOL", DType::kBool) + R"(
FUNCTION bool is_float(int type) { return type == FLOAT32 || type == FLOAT16; }

FUNCTION float load_float(GLOBAL const char* x, int i, int type) {
  return type == FLOAT32 ? ((GLOBAL const float*)x)[i] : load_half((GLOBAL const unsigned short*)x, i);
}

FUNCTION i64 load_integer(GLOBAL const char* x, int i, int type) {
  switch (type) {
)" + loads +
         R"(  }
  return 0;
}

FUNCTION void store_integer(GLOBAL char* y, int i, int type, i64 value) {
  switch (type) {
    case FLOAT32: ((GLOBAL float*)y)[i] = (float)value; break;
    case FLOAT16: store_half((GLOBAL unsigned short*)y, i, (float)value); break;
)" + stores +
         R"(  }
}

FUNCTION void store_float(GLOBAL char* y, int i, int type, float value) {
  const i64 highest = 0x7fffffffffffffff;
  if (type == FLOAT32) {
    ((GLOBAL float*)y)[i] = value;
  } else if (type == FLOAT16) {
    store_half((GLOBAL unsigned short*)y, i, value);
  } else {
    store_integer(y, i, type, type == BOOL ? (i64)(value != 0.0f)
                              : fabs(value) < 9223372036854775808.0f ? (i64)value
                              : value != value ? 0
                              : value < 0.0f ? -highest - 1 : highest);
  }
}
)";
}

std::string_view bit_access() {
  return R"(
FUNCTION u64 load_bits(GLOBAL const char* x, int i, int bytes) {
  if (bytes == 4) return ((GLOBAL const unsigned int*)x)[i];
  if (bytes == 2) return ((GLOBAL const unsigned short*)x)[i];
  if (bytes == 1) return ((GLOBAL const unsigned char*)x)[i];
  return ((GLOBAL const u64*)x)[i];
}

FUNCTION void store_bits(GLOBAL char* y, int i, int bytes, u64 bits) {
  if (bytes == 4) ((GLOBAL unsigned int*)y)[i] = (unsigned int)bits;
  else if (bytes == 2) ((GLOBAL unsigned short*)y)[i] = (unsigned short)bits;
  else if (bytes == 1) ((GLOBAL unsigned char*)y)[i] = (unsigned char)bits;
  else ((GLOBAL u64*)y)[i] = bits;
}
)";
}

std::string define(std::string_view name, int64_t value) {
  return fmt::format("#define {} {}\n", name, value);
}

}  // namespace kiln::gpu
