// Stands in for libcuda.so.1: one device of 16 MiB, or none if $CUDA_VISIBLE_DEVICES is empty. It
// holds callers to the driver's rules on contexts, addresses and modules, and runs no kernel. Each
// stream does its work as late as it may, so a missing wait gives a wrong value. Only one thread
// may call it at a time. $MOCK_CUDA_VERSION is the driver's version.

#if __has_include(<nvrtc.h>)
#include <cuda.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#undef cuEventElapsedTime

// NOLINTBEGIN(readability-identifier-naming,performance-no-int-to-ptr)
struct CUctx_st {};
struct CUstream_st {
  std::deque<std::function<void()>> work;
  size_t done = 0;

  size_t queued() const { return done + work.size(); }
  void run_until(size_t count) {
    while (done < count) {
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      ++done;
      next();
    }
  }
};
struct CUmod_st {};
struct CUfunc_st {};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  CUstream stream = nullptr;
  size_t position = 0;
};

namespace {

constexpr size_t kMemory = 16 << 20;

CUctx_st the_context;
std::list<CUstream_st> streams;
CUmod_st the_module;
CUfunc_st the_function;
thread_local int context_depth = 0;
std::map<CUdeviceptr, std::vector<char>> blocks;
size_t copied_bytes = 0;
CUdeviceptr next_address = 1ULL << 60;

CUresult in_context(bool is_valid = true) {
  if (context_depth != 1) return CUDA_ERROR_INVALID_CONTEXT;
  return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// Null unless the bytes lie within one block.
char* locate(CUdeviceptr address, size_t bytes) {
  auto block = blocks.upper_bound(address);
  if (block == blocks.begin()) return nullptr;
  const size_t offset = address - (--block)->first;
  return offset + bytes <= block->second.size() ? block->second.data() + offset : nullptr;
}

CUresult copy(void* to, const void* from, size_t bytes, CUstream stream) {
  const bool is_valid = to && from && stream;
  copied_bytes += bytes;
  if (is_valid) stream->work.emplace_back([=] { std::memcpy(to, from, bytes); });
  return in_context(is_valid);
}

template <class T>
CUresult give(T* target, T value, CUresult status = CUDA_SUCCESS) {
  *target = value;
  return status;
}

}  // namespace

extern "C" {

size_t mock_copied_bytes() { return copied_bytes; }

CUresult cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
// NVRTC asks for this, if it finds a driver.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("MOCK_CUDA_VERSION");
  return give(version, chosen ? std::stoi(chosen) : CUDA_VERSION);
}
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the mock refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "Mock GPU", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  if (which == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(value, 1024);
  return give(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 0);
}
// Half of it seems to be another process's.
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, 2 * kMemory); }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, &the_context);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  ++context_depth;
  return in_context(context == &the_context);
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  --context_depth;
  return give(context, &the_context);
}
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return give(stream, &streams.emplace_back(), in_context());
}
CUresult cuStreamSynchronize(CUstream stream) {
  stream->run_until(stream->queued());
  return in_context();
}
CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  stream->work.emplace_back([mark = *event] { mark.stream->run_until(mark.position); });
  return in_context();
}
CUresult cuCtxSynchronize() {
  for (CUstream_st& stream : streams) stream.run_until(stream.queued());
  return in_context();
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  size_t used = 0;
  for (const auto& [first, block] : blocks) used += block.size();
  if (used + bytes > kMemory) return CUDA_ERROR_OUT_OF_MEMORY;
  blocks[next_address += 2 * kMemory].resize(bytes);
  return give(address, next_address, in_context(bytes > 0));
}
CUresult cuMemFree(CUdeviceptr address) {
  cuCtxSynchronize();
  return in_context(blocks.erase(address) == 1);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(locate(to, bytes), locate(from, bytes), bytes, stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(locate(to, bytes), from, bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(to, locate(from, bytes), bytes, stream);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const bool is_cubin = std::string_view(static_cast<const char*>(image), 4) == "\177ELF";
  return give(module, &the_module, in_context(is_cubin));
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return give(function, &the_function, in_context(module == &the_module));
}
// Its kernels have fewer threads than the device allows, as those with many registers do.
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction) {
  return give(value, 128, in_context(which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
}
// Every kernel's first two parameters are a buffer and its offset.
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned,
                        CUstream stream, void** parameters, void** extra) {
  CUdeviceptr first[2];
  for (const int i : {0, 1}) std::memcpy(&first[i], parameters[i], sizeof(CUdeviceptr));
  const unsigned threads = block_x * block_y * block_z;
  return in_context(function == &the_function && stream && !extra && grid_x * grid_y * grid_z > 0 &&
                    threads > 0 && threads <= 128 && locate(first[0], 1) && first[1] == 0);
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return give(event, new CUevent_st, in_context());
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(event, {std::chrono::steady_clock::now(), stream, stream->queued()}, in_context());
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const std::chrono::duration<float, std::milli> elapsed = end->time - start->time;
  return give(milliseconds, elapsed.count(), in_context(elapsed.count() >= 0));
}
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return in_context();
}
}
// NOLINTEND(readability-identifier-naming,performance-no-int-to-ptr)
#endif
