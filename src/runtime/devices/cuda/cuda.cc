#include "runtime/devices/cuda/cuda.h"

#include <bit>
#include <cmath>

#include "runtime/devices/cuda/functions.h"
#include "runtime/devices/cuda/nvrtc.h"

// Contexts, streams and modules are never released, since an open GPU lasts as long as the process.

namespace kiln::gpu {
namespace {

using DevicePointer = unsigned long long;

const CudaFunctions& cu() {
  static const CudaFunctions functions;
  return functions;
}

/// `action` completes "CUDA could not ...".
void check(int status, std::string_view action) {
  if (status == kCudaSuccess) return;
  const char* reason = nullptr;
  cu().cuGetErrorString(status, &reason);
  fail("CUDA could not {}: {} (error {})", action, reason ? reason : "unknown error", status);
}

int attribute(int device, int which) {
  int value = 0;
  check(cu().cuDeviceGetAttribute(&value, which, device), "describe a device");
  return value;
}

int device_at(int index) {
  int device = 0;
  check(cu().cuDeviceGet(&device, index), "find a device");
  return device;
}

int capability_of(int device) {
  return 10 * attribute(device, kCudaCapabilityMajor) + attribute(device, kCudaCapabilityMinor);
}

Hardware describe(int device) {
  std::array<char, 256> name = {};
  size_t memory = 0;
  int version = 0;
  check(cu().cuDeviceGetName(name.data(), name.size() - 1, device), "describe a device");
  check(cu().cuDeviceTotalMem_v2(&memory, device), "describe a device");
  check(cu().cuDriverGetVersion(&version), "describe its driver");
  const int units = attribute(device, kCudaMultiprocessorCount);
  const double lanes = capability_of(device) > 80 ? 128 : 64;
  // Clock rates are in kilohertz, and memory moves a busful of bits twice in each cycle.
  const double peak = 2 * lanes * units * 1e3 * attribute(device, kCudaClockRate);
  const double bandwidth =
      2e3 * attribute(device, kCudaMemoryClockRate) * attribute(device, kCudaMemoryBusWidth) / 8;
  return {
      name.data(),
      fmt::format("sm_{}, CUDA {}.{}", capability_of(device), version / 1000, version % 1000 / 10),
      memory,
      static_cast<uint64_t>(attribute(device, kCudaCacheSize)),
      peak,
      bandwidth};
}

struct CudaStream {
  CUctx_st* context = nullptr;
  CUstream_st* stream = nullptr;

  /// Makes a call in the context, and leaves the thread's own, which may be another library's, as
  /// it was. Returns the first failure.
  int call(const auto& function, auto... arguments) const noexcept {
    if (const int status = cu().cuCtxPushCurrent_v2(context)) return status;
    const int status = function(arguments...);
    CUctx_st* popped = nullptr;
    cu().cuCtxPopCurrent_v2(&popped);
    return status;
  }
};

class CudaKernel final : public BuiltKernel {
 public:
  CudaKernel(CudaStream queue, CUmod_st* module, const std::string& entry, std::string binary)
      : queue_(queue), binary_(std::move(binary)) {
    check(queue.call(cu().cuModuleGetFunction, &function_, module, entry.c_str()),
          "find a kernel in its module");
  }

  void launch(int64_t groups, std::span<const Argument> arguments) override {
    long long no_offset = 0;
    std::vector<void*> pointers;
    for (const Argument& argument : arguments) {
      pointers.push_back(const_cast<std::byte*>(argument.value().data()));
      if (argument.is_buffer()) pointers.push_back(&no_offset);
    }
    check(queue_.call(cu().cuLaunchKernel, function_, groups, 1, 1, kThreads, 1, 1, 0,
                      queue_.stream, pointers.data(), nullptr),
          "launch a kernel");
  }

  std::string binary() const override { return binary_; }

 private:
  CudaStream queue_;
  std::string binary_;
  CUfunc_st* function_ = nullptr;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(CudaStream queue) : queue_(queue) {
    check(queue.call(cu().cuEventCreate, &event_, kCudaEventDefault), "make an event");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { queue_.call(cu().cuEventDestroy_v2, event_); }

  void record() { check(queue_.call(cu().cuEventRecord, event_, queue_.stream), "mark its queue"); }

  std::chrono::nanoseconds since(const Event& earlier) const override {
    float milliseconds = 0;
    check(queue_.call(cu().cuEventElapsedTime, &milliseconds,
                      static_cast<const CudaEvent&>(earlier).event_, event_),
          "read its clock");
    return std::chrono::nanoseconds(std::llround(milliseconds * 1e6));
  }

 private:
  CudaStream queue_;
  CUevent_st* event_ = nullptr;
};

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int device)
      : hardware_(describe(device)), capability_(capability_of(device)) {
    hardware_.driver += ", NVRTC " + nvrtc_version();
    check(cu().cuDevicePrimaryCtxRetain(&queue_.context, device), "open the device");
    check(queue_.call(cu().cuStreamCreate, &queue_.stream, kCudaStreamNonBlocking), "make a queue");
  }

  const Hardware& hardware() const override { return hardware_; }
  Dialect dialect() const override { return Dialect::kCuda; }

  std::unique_ptr<BuiltKernel> build(const std::string& entry, const std::string& text) override {
    const std::string binary = compile_cuda(entry, text, capability_);
    CUmod_st* module = nullptr;
    check(queue_.call(cu().cuModuleLoadData, &module, binary.data()),
          fmt::format("load the kernel {}, perhaps because NVRTC is newer than the driver ({})",
                      entry, hardware_.driver));
    return std::make_unique<CudaKernel>(queue_, module, entry, binary);
  }

  std::unique_ptr<BuiltKernel> load(const std::string& entry, const std::string& binary) override {
    CUmod_st* module = nullptr;
    if (queue_.call(cu().cuModuleLoadData, &module, binary.data()) != kCudaSuccess) return nullptr;
    return std::make_unique<CudaKernel>(queue_, module, entry, binary);
  }

  void* allocate(size_t bytes) override {
    DevicePointer address = 0;
    const int status = queue_.call(cu().cuMemAlloc_v2, &address, bytes);
    if (status == kCudaOutOfMemory) return nullptr;
    check(status, "allocate memory");
    return std::bit_cast<void*>(address);
  }

  void release(void* address) noexcept override {
    queue_.call(cu().cuStreamSynchronize, queue_.stream);
    queue_.call(cu().cuMemFree_v2, std::bit_cast<DevicePointer>(address));
  }

  void write(void* to, const void* host, size_t bytes) override {
    check(queue_.call(cu().cuMemcpyHtoDAsync_v2, std::bit_cast<DevicePointer>(to), host, bytes,
                      queue_.stream),
          "copy to the device");
    finish();
  }

  void read(void* host, const void* from, size_t bytes) override {
    check(queue_.call(cu().cuMemcpyDtoHAsync_v2, host, std::bit_cast<DevicePointer>(from), bytes,
                      queue_.stream),
          "copy from the device");
    finish();
  }

  std::unique_ptr<Event> record() override {
    auto event = std::make_unique<CudaEvent>(queue_);
    event->record();
    return event;
  }

  void finish() override {
    check(queue_.call(cu().cuStreamSynchronize, queue_.stream), "finish its work");
  }

 private:
  Hardware hardware_;
  int capability_;
  CudaStream queue_;
};

std::vector<Hardware> list() {
  int count = 0;
  if (const int status = cu().cuInit(0); status != kCudaNoDevice) {
    check(status, "start");
    check(cu().cuDeviceGetCount(&count), "count its devices");
  }
  if (count == 0) fail("an NVIDIA driver is installed, but it finds no GPU");
  std::vector<Hardware> all;
  for (int index = 0; index < count; ++index) all.push_back(describe(device_at(index)));
  return all;
}

std::unique_ptr<Driver> open(int index) {
  check(cu().cuInit(0), "start");
  return std::make_unique<CudaDriver>(device_at(index));
}

}  // namespace

const Api& cuda() {
  static constexpr Api kApi = {"cuda", list, open};
  return kApi;
}

}  // namespace kiln::gpu
