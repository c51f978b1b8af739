#include "runtime/devices/cuda/cuda.h"

#include <bit>
#include <cmath>

#include "runtime/devices/cuda/functions.h"
#include "runtime/devices/cuda/nvrtc.h"

// Contexts and modules are never released, since an open GPU lasts as long as the process.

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

int driver_version() {
  int version = 0;
  check(cu().cuDriverGetVersion(&version), "describe its driver");
  return version;
}

Hardware describe(int device) {
  std::array<char, 256> name = {};
  size_t memory = 0;
  const int version = driver_version();
  check(cu().cuDeviceGetName(name.data(), name.size() - 1, device), "describe a device");
  check(cu().cuDeviceTotalMem_v2(&memory, device), "describe a device");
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

DevicePointer pointer_to(const void* address) { return std::bit_cast<DevicePointer>(address); }

struct CudaContext {
  CUctx_st* context = nullptr;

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

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(CudaContext context) : context_(context) {
    check(context.call(cu().cuEventCreate, &event_, kCudaEventDefault), "make an event");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { context_.call(cu().cuEventDestroy_v2, event_); }

  CUevent_st* handle() const { return event_; }

  std::chrono::nanoseconds since(const Event& earlier) const override {
    float milliseconds = 0;
    check(context_.call(cu().cuEventElapsedTime, &milliseconds,
                        static_cast<const CudaEvent&>(earlier).event_, event_),
          "read its clock");
    return std::chrono::nanoseconds(std::llround(milliseconds * 1e6));
  }

 private:
  CudaContext context_;
  CUevent_st* event_ = nullptr;
};

class CudaQueue final : public CommandQueue {
 public:
  explicit CudaQueue(CudaContext context) : context_(context) {
    check(context.call(cu().cuStreamCreate, &stream_, kCudaStreamNonBlocking), "make a queue");
  }
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;
  ~CudaQueue() override { context_.call(cu().cuStreamDestroy_v2, stream_); }

  void* handle() const override { return stream_; }

  void write(void* to, const void* host, size_t bytes) override {
    check(context_.call(cu().cuMemcpyHtoDAsync_v2, pointer_to(to), host, bytes, stream_),
          "copy to the device");
  }

  void read(void* host, const void* from, size_t bytes) override {
    check(context_.call(cu().cuMemcpyDtoHAsync_v2, host, pointer_to(from), bytes, stream_),
          "copy from the device");
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check(
        context_.call(cu().cuMemcpyDtoDAsync_v2, pointer_to(to), pointer_to(from), bytes, stream_),
        "copy within the device");
  }

  std::unique_ptr<Event> record() override {
    auto event = std::make_unique<CudaEvent>(context_);
    check(context_.call(cu().cuEventRecord, event->handle(), stream_), "mark its queue");
    return event;
  }

  void follow(CommandQueue& other) override {
    const std::unique_ptr<Event> event = other.record();
    check(
        context_.call(cu().cuStreamWaitEvent, stream_, static_cast<CudaEvent&>(*event).handle(), 0),
        "order its queues");
  }

  void finish() override {
    check(context_.call(cu().cuStreamSynchronize, stream_), "finish its work");
  }

 private:
  CudaContext context_;
  CUstream_st* stream_ = nullptr;
};

class CudaKernel final : public BuiltKernel {
 public:
  /// Throws if the driver will not take the binary.
  CudaKernel(CudaContext context, const std::string& entry, std::string binary)
      : context_(context), binary_(std::move(binary)) {
    CUmod_st* module = nullptr;
    check(context.call(cu().cuModuleLoadData, &module, binary_.data()), "load the kernel " + entry);
    check(context.call(cu().cuModuleGetFunction, &function_, module, entry.c_str()),
          "find a kernel in its module");
  }

  int max_threads() const override {
    int threads = 0;
    check(context_.call(cu().cuFuncGetAttribute, &threads, kCudaFunctionMaxThreads, function_),
          "describe a kernel");
    return threads;
  }

  void launch(CommandQueue& queue, int64_t groups, int threads,
              std::span<const Argument> arguments) override {
    long long no_offset = 0;
    std::vector<void*> pointers;
    for (const Argument& argument : arguments) {
      pointers.push_back(const_cast<std::byte*>(argument.value().data()));
      if (argument.is_buffer()) pointers.push_back(&no_offset);
    }
    check(context_.call(cu().cuLaunchKernel, function_, groups, 1, 1, threads, 1, 1, 0,
                        static_cast<CUstream_st*>(queue.handle()), pointers.data(), nullptr),
          "launch a kernel");
  }

  std::string binary() const override { return binary_; }

 private:
  CudaContext context_;
  std::string binary_;
  CUfunc_st* function_ = nullptr;
};

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int device)
      : device_(device),
        hardware_(describe(device)),
        target_{capability_of(device), driver_version()} {
    check(cu().cuDevicePrimaryCtxRetain(&context_.context, device), "open the device");
  }

  const Hardware& hardware() const override { return hardware_; }
  Dialect dialect() const override { return Dialect::kCuda; }
  int max_threads() const override { return attribute(device_, kCudaMaxThreads); }

  std::unique_ptr<BuiltKernel> build(const std::string& entry, const std::string& text) override {
    std::string failures;
    for (const Nvrtc* nvrtc : nvrtcs_for(target_)) {
      try {
        const std::string binary = nvrtc->compile(entry, text, *nvrtc->architecture_for(target_));
        return with_context([&] { return nvrtc->name(); },
                            [&] { return std::make_unique<CudaKernel>(context_, entry, binary); });
      } catch (const Error& error) {
        failures += fmt::format("{}{}", failures.empty() ? "" : "\n", error.what());
      }
    }
    throw Error(failures);
  }

  std::unique_ptr<BuiltKernel> load(const std::string& entry, const std::string& binary) override
      try {
    return std::make_unique<CudaKernel>(context_, entry, binary);
  } catch (const Error&) {
    return nullptr;
  }

  void* allocate(size_t bytes) override {
    DevicePointer address = 0;
    const int status = context_.call(cu().cuMemAlloc_v2, &address, bytes);
    if (status == kCudaOutOfMemory) return nullptr;
    check(status, "allocate memory");
    return std::bit_cast<void*>(address);
  }

  void release(void* address) noexcept override {
    context_.call(cu().cuMemFree_v2, pointer_to(address));
  }

  std::shared_ptr<std::byte> borrow(DeviceHandle handle, size_t /*bytes*/) override {
    return {std::shared_ptr<std::byte>(),
            static_cast<std::byte*>(handle.memory) + handle.byte_offset};
  }

  DeviceHandle handle_of(const void* address) override { return {const_cast<void*>(address)}; }

  std::unique_ptr<CommandQueue> open_queue() override {
    return std::make_unique<CudaQueue>(context_);
  }

  bool finish_all() noexcept override {
    return context_.call(cu().cuCtxSynchronize) == kCudaSuccess;
  }

 private:
  int device_;
  Hardware hardware_;
  CudaTarget target_;
  CudaContext context_;
};

bool is_installed() { return Library::can_load(kCudaLibrary); }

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
  static constexpr Api kApi = {"cuda", is_installed, list, open};
  return kApi;
}

}  // namespace kiln::gpu
