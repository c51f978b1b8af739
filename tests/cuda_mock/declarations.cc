// Compiles only if Kiln's own declarations of CUDA and NVRTC agree with NVIDIA's headers.

#include <string_view>
#include <type_traits>

#include "runtime/devices/cuda/functions.h"

#if __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

namespace kiln::gpu {
namespace {

/// A type with each enum as `int`, which is how Kiln declares them.
template <class T>
struct Plain {
  static_assert(!std::is_enum_v<T> || sizeof(T) == sizeof(int));
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};

template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using Type = typename Plain<Result>::Type(typename Plain<Parameters>::Type...);
};

/// The headers turn the name of a function that has been replaced into that of its successor. Kiln
/// keeps one old name, which has the same signature, since drivers before 12.8 lack the new.
constexpr bool is_current(std::string_view name, std::string_view expanded) {
  return name == expanded || name == "cuEventElapsedTime";
}

#define KILN_EXPANDED(name) #name
#define KILN_CHECK(name, Result, ...)                                              \
  static_assert(std::is_same_v<Plain<decltype(name)>::Type, Result(__VA_ARGS__)>); \
  static_assert(is_current(#name, KILN_EXPANDED(name)));

KILN_CUDA_DRIVER_FUNCTIONS(KILN_CHECK)
KILN_NVRTC_FUNCTIONS(KILN_CHECK)

static_assert(kCudaSuccess == CUDA_SUCCESS);
static_assert(kCudaOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kCudaNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kCudaMaxThreads == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(kCudaFunctionMaxThreads == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(kCudaClockRate == CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
static_assert(kCudaMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kCudaMemoryClockRate == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
static_assert(kCudaMemoryBusWidth == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
static_assert(kCudaCacheSize == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(kCudaCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCudaCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kCudaStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kCudaEventDefault == CU_EVENT_DEFAULT);
static_assert(kNvrtcSuccess == NVRTC_SUCCESS);

}  // namespace
}  // namespace kiln::gpu
#endif
