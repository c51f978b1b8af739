#include "runtime/devices/cuda/nvrtc.h"

#include <memory>
#include <vector>

#include "common/base/error.h"
#include "runtime/devices/cuda/functions.h"

namespace kiln::gpu {
namespace {

const NvrtcFunctions& nvrtc() {
  static const NvrtcFunctions functions;
  return functions;
}

void check(int status) {
  if (status != kNvrtcSuccess) fail("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(status));
}

/// The newest that NVRTC knows, up to `capability`.
int nearest_capability(int capability) {
  int count = 0;
  check(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtc().nvrtcGetSupportedArchs(known.data()));
  int nearest = 0;
  for (const int each : known) nearest = each <= capability ? std::max(nearest, each) : nearest;
  if (nearest == 0) {
    fail("NVRTC {} no longer compiles for sm_{}; install an older CUDA toolkit", nvrtc_version(),
         capability);
  }
  return nearest;
}

std::string fetch(_nvrtcProgram* program, int (*get_size)(_nvrtcProgram*, size_t*),
                  int (*get)(_nvrtcProgram*, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

}  // namespace

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

std::string compile_cuda(const std::string& entry, const std::string& text, int capability) {
  const NvrtcFunctions& api = nvrtc();
  const int target = nearest_capability(capability);
  const bool is_native = target == capability;
  _nvrtcProgram* program = nullptr;
  check(api.nvrtcCreateProgram(&program, text.c_str(), entry.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<_nvrtcProgram*, int (*)(_nvrtcProgram**)> guard(&program,
                                                                        api.nvrtcDestroyProgram);

  const std::string architecture =
      fmt::format("--gpu-architecture={}_{}", is_native ? "sm" : "compute", target);
  const char* options[] = {architecture.c_str(), "--disable-warnings"};
  if (const int status = api.nvrtcCompileProgram(program, std::size(options), options)) {
    fail("NVRTC could not build the kernel {} for sm_{} ({}):\n{}", entry, capability,
         api.nvrtcGetErrorString(status),
         fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog).c_str());
  }
  return is_native ? fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                   : fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX);
}

}  // namespace kiln::gpu
