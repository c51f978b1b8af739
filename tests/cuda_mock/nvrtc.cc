// Stands in for an NVRTC older than any that is installed. What it writes only looks like a cubin.

#if __has_include(<nvrtc.h>)
#include <nvrtc.h>

#include <string_view>

namespace {

constexpr std::string_view kBinary = "\177ELF from the mock";

template <class T>
nvrtcResult give(T* target, T value) {
  *target = value;
  return NVRTC_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) { return give(major, 10), give(minor, 0); }
const char* nvrtcGetErrorString(nvrtcResult) { return "the mock refuses"; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
nvrtcResult nvrtcGetSupportedArchs(int* capabilities) { return give(capabilities, 80); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char*, const char*, int,
                               const char* const*, const char* const*) {
  return give(program, nvrtcProgram());
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram, size_t* size) { return give(size, kBinary.size()); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram, char* binary) {
  kBinary.copy(binary, kBinary.size());
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t*) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char*) { return NVRTC_ERROR_INVALID_PROGRAM; }
}
// NOLINTEND(readability-identifier-naming)
#endif
