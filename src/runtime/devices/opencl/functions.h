#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <type_traits>

#include "runtime/devices/gpu/library.h"

namespace kiln::gpu {

/// The part of OpenCL that Kiln calls.
struct OpenClFunctions {
  static constexpr const char* kLibraries[] = {"libOpenCL.so.1", "libOpenCL.so"};

  Library library{{kLibraries[0], kLibraries[1]},
                  "no OpenCL driver is installed; install your GPU's, or pocl-opencl-icd"};

#define KILN_LOAD(name) decltype(&::name) name = library.function<decltype(&::name)>(#name)
  KILN_LOAD(clBuildProgram);
  KILN_LOAD(clCreateBuffer);
  KILN_LOAD(clCreateCommandQueue);
  KILN_LOAD(clCreateContext);
  KILN_LOAD(clCreateKernel);
  KILN_LOAD(clCreateProgramWithBinary);
  KILN_LOAD(clCreateProgramWithSource);
  KILN_LOAD(clEnqueueBarrierWithWaitList);
  KILN_LOAD(clEnqueueCopyBuffer);
  KILN_LOAD(clEnqueueMarkerWithWaitList);
  KILN_LOAD(clEnqueueNDRangeKernel);
  KILN_LOAD(clEnqueueReadBuffer);
  KILN_LOAD(clEnqueueWriteBuffer);
  KILN_LOAD(clFinish);
  KILN_LOAD(clFlush);
  KILN_LOAD(clGetDeviceIDs);
  KILN_LOAD(clGetDeviceInfo);
  KILN_LOAD(clGetEventProfilingInfo);
  KILN_LOAD(clGetKernelWorkGroupInfo);
  KILN_LOAD(clGetMemObjectInfo);
  KILN_LOAD(clGetPlatformIDs);
  KILN_LOAD(clGetProgramBuildInfo);
  KILN_LOAD(clGetProgramInfo);
  KILN_LOAD(clReleaseCommandQueue);
  KILN_LOAD(clReleaseContext);
  KILN_LOAD(clReleaseEvent);
  KILN_LOAD(clReleaseKernel);
  KILN_LOAD(clReleaseMemObject);
  KILN_LOAD(clReleaseProgram);
  KILN_LOAD(clRetainMemObject);
  KILN_LOAD(clSetKernelArg);
#undef KILN_LOAD
};

/// Throws if the library is missing.
inline const OpenClFunctions& cl() {
  static const OpenClFunctions functions;
  return functions;
}

/// A handle, with the function that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

}  // namespace kiln::gpu
