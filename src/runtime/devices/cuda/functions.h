#pragma once

#include <cstddef>

#include "runtime/devices/gpu/library.h"

// The part of NVIDIA's driver API and of NVRTC that Kiln calls, declared here so that Kiln builds
// without the toolkit. A test compares every line with NVIDIA's headers. Enums are `int`, and each
// name is the exported one, with its version.

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;
struct _nvrtcProgram;

#define KILN_CUDA_DRIVER_FUNCTIONS(X)                                                            \
  X(cuInit, int, unsigned)                                                                       \
  X(cuDriverGetVersion, int, int*)                                                               \
  X(cuGetErrorString, int, int, const char**)                                                    \
  X(cuDeviceGetCount, int, int*)                                                                 \
  X(cuDeviceGet, int, int*, int)                                                                 \
  X(cuDeviceGetName, int, char*, int, int)                                                       \
  X(cuDeviceGetAttribute, int, int*, int, int)                                                   \
  X(cuDeviceTotalMem_v2, int, size_t*, int)                                                      \
  X(cuDevicePrimaryCtxRetain, int, CUctx_st**, int)                                              \
  X(cuCtxPushCurrent_v2, int, CUctx_st*)                                                         \
  X(cuCtxPopCurrent_v2, int, CUctx_st**)                                                         \
  X(cuCtxSynchronize, int, void)                                                                 \
  X(cuStreamDestroy_v2, int, CUstream_st*)                                                       \
  X(cuStreamWaitEvent, int, CUstream_st*, CUevent_st*, unsigned)                                 \
  X(cuStreamCreate, int, CUstream_st**, unsigned)                                                \
  X(cuStreamSynchronize, int, CUstream_st*)                                                      \
  X(cuMemAlloc_v2, int, unsigned long long*, size_t)                                             \
  X(cuMemFree_v2, int, unsigned long long)                                                       \
  X(cuMemcpyHtoDAsync_v2, int, unsigned long long, const void*, size_t, CUstream_st*)            \
  X(cuMemcpyDtoHAsync_v2, int, void*, unsigned long long, size_t, CUstream_st*)                  \
  X(cuMemcpyDtoDAsync_v2, int, unsigned long long, unsigned long long, size_t, CUstream_st*)     \
  X(cuFuncGetAttribute, int, int*, int, CUfunc_st*)                                              \
  X(cuModuleLoadData, int, CUmod_st**, const void*)                                              \
  X(cuModuleGetFunction, int, CUfunc_st**, CUmod_st*, const char*)                               \
  X(cuLaunchKernel, int, CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream_st*, void**, void**)                                                      \
  X(cuEventCreate, int, CUevent_st**, unsigned)                                                  \
  X(cuEventRecord, int, CUevent_st*, CUstream_st*)                                               \
  X(cuEventElapsedTime, int, float*, CUevent_st*, CUevent_st*)                                   \
  X(cuEventDestroy_v2, int, CUevent_st*)

#define KILN_NVRTC_FUNCTIONS(X)                                                                  \
  X(nvrtcVersion, int, int*, int*)                                                               \
  X(nvrtcGetErrorString, const char*, int)                                                       \
  X(nvrtcGetNumSupportedArchs, int, int*)                                                        \
  X(nvrtcGetSupportedArchs, int, int*)                                                           \
  X(nvrtcCreateProgram, int, _nvrtcProgram**, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                          \
  X(nvrtcDestroyProgram, int, _nvrtcProgram**)                                                   \
  X(nvrtcCompileProgram, int, _nvrtcProgram*, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, int, _nvrtcProgram*, size_t*)                                        \
  X(nvrtcGetProgramLog, int, _nvrtcProgram*, char*)                                              \
  X(nvrtcGetCUBINSize, int, _nvrtcProgram*, size_t*)                                             \
  X(nvrtcGetCUBIN, int, _nvrtcProgram*, char*)                                                   \
  X(nvrtcGetPTXSize, int, _nvrtcProgram*, size_t*)                                               \
  X(nvrtcGetPTX, int, _nvrtcProgram*, char*)

namespace kiln::gpu {

inline constexpr int kCudaSuccess = 0;
inline constexpr int kCudaOutOfMemory = 2;
inline constexpr int kCudaNoDevice = 100;
inline constexpr int kCudaMaxThreads = 1;
inline constexpr int kCudaClockRate = 13;
inline constexpr int kCudaMultiprocessorCount = 16;
inline constexpr int kCudaMemoryClockRate = 36;
inline constexpr int kCudaMemoryBusWidth = 37;
inline constexpr int kCudaCacheSize = 38;
inline constexpr int kCudaCapabilityMajor = 75;
inline constexpr int kCudaCapabilityMinor = 76;
inline constexpr int kCudaFunctionMaxThreads = 0;
inline constexpr unsigned kCudaStreamNonBlocking = 1;
inline constexpr unsigned kCudaEventDefault = 0;
inline constexpr int kNvrtcSuccess = 0;

#define KILN_LOAD(name, Result, ...) \
  Result (*name)(__VA_ARGS__) = library.function<Result (*)(__VA_ARGS__)>(#name);

inline constexpr const char* kCudaLibrary = "libcuda.so.1";

struct CudaFunctions {
  Library library{{kCudaLibrary}, "no NVIDIA driver is installed"};
  KILN_CUDA_DRIVER_FUNCTIONS(KILN_LOAD)
};

struct NvrtcFunctions {
  Library library;
  KILN_NVRTC_FUNCTIONS(KILN_LOAD)
};

#undef KILN_LOAD

}  // namespace kiln::gpu
