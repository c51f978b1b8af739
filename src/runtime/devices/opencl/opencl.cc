#include "runtime/devices/opencl/opencl.h"

#include <algorithm>
#include <mutex>

#include "runtime/devices/opencl/address_space.h"
#include "runtime/devices/opencl/functions.h"

namespace kiln::gpu {
namespace {

bool is_exhaustion(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
         status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
}

/// `action` completes "OpenCL could not ...". A driver may find the memory for a buffer only when
/// it is first used, so any call can run out.
void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  fail("OpenCL could not {}{} (error {})", action,
       is_exhaustion(status) ? ": the device is out of memory" : "", status);
}

/// `query` takes the last three arguments of a `clGet...Info`.
std::string query_text(const auto& query) {
  size_t size = 0;
  check(query(0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  check(query(size, text.data(), nullptr), "answer a query");
  text.erase(std::min(text.find('\0'), size));
  return text;
}

std::string device_text(cl_device_id device, cl_device_info what) {
  return query_text([&](size_t size, void* text, size_t* needed) {
    return cl().clGetDeviceInfo(device, what, size, text, needed);
  });
}

template <class T>
T device_value(cl_device_id device, cl_device_info what) {
  T value = 0;
  check(cl().clGetDeviceInfo(device, what, sizeof(value), &value, nullptr), "describe a device");
  return value;
}

bool is_gpu(cl_device_id device) {
  return (device_value<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

std::vector<cl_device_id> find_devices() {
  // Some loaders and drivers set themselves up here, and not safely from two threads.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  cl_uint count = 0;
  if (cl().clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    fail("no OpenCL driver is installed; install your GPU's, or pocl-opencl-icd");
  }
  std::vector<cl_platform_id> platforms(count);
  check(cl().clGetPlatformIDs(count, platforms.data(), nullptr), "list its drivers");

  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS)
      continue;
    devices.resize(devices.size() + count);
    check(cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count,
                              devices.data() + devices.size() - count, nullptr),
          "list its devices");
  }
  if (devices.empty()) fail("an OpenCL driver is installed, but it finds no device");
  std::ranges::stable_partition(devices, is_gpu);
  return devices;
}

Hardware describe(cl_device_id device) {
  // OpenCL does not say how wide a GPU's unit is. AMD's has 64 lanes.
  const double lanes = is_gpu(device) ? 64 : 1;
  const auto units = device_value<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  const double hertz = 1e6 * device_value<cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  return {device_text(device, CL_DEVICE_NAME),
          device_text(device, CL_DEVICE_VERSION) + ", " + device_text(device, CL_DRIVER_VERSION),
          device_value<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
          device_value<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
          2 * lanes * units * hertz};
}

class OpenClKernel final : public BuiltKernel {
 public:
  OpenClKernel(Owned<cl_program> program, const std::string& entry, cl_device_id device,
               AddressSpace& addresses)
      : program_(std::move(program)), device_(device), addresses_(addresses) {
    cl_int status = 0;
    kernel_.reset(cl().clCreateKernel(program_.get(), entry.c_str(), &status));
    check(status, "find a kernel in its program");
  }

  int max_threads() const override {
    size_t threads = 0;
    check(cl().clGetKernelWorkGroupInfo(kernel_.get(), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                        sizeof(threads), &threads, nullptr),
          "describe a kernel");
    return static_cast<int>(std::min<size_t>(threads, kMaxThreads));
  }

  void launch(CommandQueue& queue, int64_t groups, int threads,
              std::span<const Argument> arguments) override {
    // The kernel object holds the arguments until the launch.
    const std::scoped_lock lock(mutex_);
    cl_uint position = 0;
    const auto pass = [&](const void* value, size_t size) {
      check(cl().clSetKernelArg(kernel_.get(), position++, size, value), "pass an argument");
    };
    for (const Argument& argument : arguments) {
      if (argument.is_buffer()) {
        const AddressSpace::Place place = addresses_.find(argument.address());
        pass(&place.buffer, sizeof(cl_mem));
        pass(&place.offset, sizeof(place.offset));
      } else {
        pass(argument.value().data(), argument.value().size());
      }
    }
    const size_t group_size = threads;
    const size_t grid_size = groups * group_size;
    check(cl().clEnqueueNDRangeKernel(static_cast<cl_command_queue>(queue.handle()), kernel_.get(),
                                      1, nullptr, &grid_size, &group_size, 0, nullptr, nullptr),
          "launch a kernel");
  }

  std::string binary() const override {
    size_t size = 0;
    check(cl().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof(size), &size,
                                nullptr),
          "save a kernel");
    std::string bytes(size, '\0');
    char* target = bytes.data();
    check(cl().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof(target), &target,
                                nullptr),
          "save a kernel");
    return bytes;
  }

 private:
  Owned<cl_program> program_;
  Owned<cl_kernel> kernel_{nullptr, cl().clReleaseKernel};
  cl_device_id device_;
  AddressSpace& addresses_;
  std::mutex mutex_;
};

class OpenClEvent final : public Event {
 public:
  explicit OpenClEvent(cl_command_queue queue) {
    cl_event event = nullptr;
    check(cl().clEnqueueMarkerWithWaitList(queue, 0, nullptr, &event), "mark its queue");
    event_.reset(event);
  }

  cl_event handle() const { return event_.get(); }

  std::chrono::nanoseconds since(const Event& earlier) const override {
    return time() - static_cast<const OpenClEvent&>(earlier).time();
  }

 private:
  std::chrono::nanoseconds time() const {
    cl_ulong end = 0;
    check(cl().clGetEventProfilingInfo(event_.get(), CL_PROFILING_COMMAND_END, sizeof(end), &end,
                                       nullptr),
          "read its clock");
    return std::chrono::nanoseconds(end);
  }

  Owned<cl_event> event_{nullptr, cl().clReleaseEvent};
};

class OpenClQueue final : public CommandQueue {
 public:
  OpenClQueue(cl_context context, cl_device_id device, AddressSpace& addresses)
      : addresses_(addresses) {
    cl_int status = 0;
    queue_.reset(cl().clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
    check(status, "make a queue");
  }

  void* handle() const override { return queue_.get(); }

  void write(void* to, const void* host, size_t bytes) override {
    auto [buffer, offset] = addresses_.find(to);
    check(cl().clEnqueueWriteBuffer(queue_.get(), buffer, CL_FALSE, offset, bytes, host, 0, nullptr,
                                    nullptr),
          "copy to the device");
  }

  void read(void* host, const void* from, size_t bytes) override {
    auto [buffer, offset] = addresses_.find(from);
    check(cl().clEnqueueReadBuffer(queue_.get(), buffer, CL_FALSE, offset, bytes, host, 0, nullptr,
                                   nullptr),
          "copy from the device");
  }

  void copy(void* to, const void* from, size_t bytes) override {
    const AddressSpace::Place source = addresses_.find(from), target = addresses_.find(to);
    check(cl().clEnqueueCopyBuffer(queue_.get(), source.buffer, target.buffer, source.offset,
                                   target.offset, bytes, 0, nullptr, nullptr),
          "copy within the device");
  }

  std::unique_ptr<Event> record() override { return std::make_unique<OpenClEvent>(queue_.get()); }

  void follow(CommandQueue& other) override {
    const auto theirs = static_cast<cl_command_queue>(other.handle());
    const OpenClEvent mark(theirs);
    cl_event event = mark.handle();
    check(cl().clFlush(theirs), "order its queues");
    check(cl().clEnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr), "order its queues");
  }

  void finish() override { check(cl().clFinish(queue_.get()), "finish its work"); }

 private:
  AddressSpace& addresses_;
  Owned<cl_command_queue> queue_{nullptr, cl().clReleaseCommandQueue};
};

template <class T>
T buffer_value(cl_mem buffer, cl_mem_info what) {
  T value = {};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is a pointer.
  check(cl().clGetMemObjectInfo(buffer, what, sizeof(value), &value, nullptr), "describe a buffer");
  return value;
}

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(cl_device_id device) : device_(device), hardware_(describe(device)) {
    if ((device_value<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    cl_int status = 0;
    context_.reset(cl().clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
    check(status, "open the device");
  }

  const Hardware& hardware() const override { return hardware_; }
  Dialect dialect() const override { return Dialect::kOpenCl; }
  int max_threads() const override {
    return static_cast<int>(std::min<size_t>(
        device_value<size_t>(device_, CL_DEVICE_MAX_WORK_GROUP_SIZE), kMaxThreads));
  }

  std::unique_ptr<BuiltKernel> build(const std::string& entry, const std::string& text) override {
    const char* source = text.c_str();
    cl_int status = 0;
    Owned<cl_program> program(
        cl().clCreateProgramWithSource(context_.get(), 1, &source, nullptr, &status),
        cl().clReleaseProgram);
    check(status, "read a kernel");
    if ((status = compile(program.get())) != CL_SUCCESS) {
      fail("OpenCL could not build the kernel {} for {} (error {}):\n{}", entry, hardware_.name,
           status, query_text([&](size_t size, void* log, size_t* needed) {
             return cl().clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, size,
                                               log, needed);
           }));
    }
    return std::make_unique<OpenClKernel>(std::move(program), entry, device_, addresses_);
  }

  std::unique_ptr<BuiltKernel> load(const std::string& entry, const std::string& binary) override {
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    Owned<cl_program> program(cl().clCreateProgramWithBinary(context_.get(), 1, &device_, &size,
                                                             &bytes, nullptr, nullptr),
                              cl().clReleaseProgram);
    if (!program || compile(program.get()) != CL_SUCCESS) return nullptr;
    return std::make_unique<OpenClKernel>(std::move(program), entry, device_, addresses_);
  }

  void* allocate(size_t bytes) override {
    cl_int status = 0;
    Owned<cl_mem> buffer(
        cl().clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status),
        cl().clReleaseMemObject);
    if (is_exhaustion(status)) return nullptr;
    check(status, "allocate memory");
    return addresses_.add(std::move(buffer), bytes);
  }

  void release(void* address) noexcept override { addresses_.remove(address); }

  std::shared_ptr<std::byte> borrow(DeviceHandle handle, size_t bytes) override {
    const auto buffer = static_cast<cl_mem>(handle.memory);
    if (buffer_value<cl_context>(buffer, CL_MEM_CONTEXT) != context_.get()) {
      fail("its OpenCL buffer belongs to another context than Kiln's");
    }
    const auto size = buffer_value<size_t>(buffer, CL_MEM_SIZE);
    if (bytes > size || handle.byte_offset > size - bytes) {
      fail("it needs {} bytes from offset {} of an OpenCL buffer of {}", bytes, handle.byte_offset,
           size);
    }
    check(cl().clRetainMemObject(buffer), "keep a buffer");
    void* first = addresses_.add({buffer, cl().clReleaseMemObject}, size);
    return {static_cast<std::byte*>(first) + handle.byte_offset, [this, first](std::byte*) {
              if (!is_forked()) release(first);
            }};
  }

  DeviceHandle handle_of(const void* address) override {
    auto [buffer, offset] = addresses_.find(address);
    return {buffer, static_cast<size_t>(offset)};
  }

  std::unique_ptr<CommandQueue> open_queue() override {
    return std::make_unique<OpenClQueue>(context_.get(), device_, addresses_);
  }

  bool finish_all() noexcept override { return false; }

 private:
  cl_int compile(cl_program program) const {
    return cl().clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr);
  }

  cl_device_id device_;
  Hardware hardware_;
  std::string options_ = "-cl-std=CL1.2 -w";
  Owned<cl_context> context_{nullptr, cl().clReleaseContext};
  AddressSpace addresses_;
};

bool is_installed() { return std::ranges::any_of(OpenClFunctions::kLibraries, Library::can_load); }

std::vector<Hardware> list() {
  std::vector<Hardware> all;
  for (cl_device_id device : find_devices()) all.push_back(describe(device));
  return all;
}

std::unique_ptr<Driver> open(int index) {
  return std::make_unique<OpenClDriver>(find_devices().at(index));
}

}  // namespace

const Api& opencl() {
  static constexpr Api kApi = {"opencl", is_installed, list, open};
  return kApi;
}

}  // namespace kiln::gpu
