#pragma once

#include <map>
#include <mutex>

#include "runtime/devices/opencl/functions.h"

namespace kiln::gpu {

/// OpenCL's buffers have no addresses, so each is given a range of made-up ones.
class AddressSpace {
 public:
  struct Place {
    cl_mem buffer = nullptr;
    cl_long offset = 0;
  };

  /// Returns its first address. A buffer that is added again gets the same one, and stays until it
  /// has been removed as often.
  void* add(Owned<cl_mem> buffer, size_t bytes);
  void remove(void* first);

  /// A null pointer is in no buffer.
  Place find(const void* pointer);

 private:
  struct Range {
    Owned<cl_mem> buffer;
    int uses = 0;
  };

  std::mutex mutex_;
  /// Above any address of the host, so that reading one by mistake faults.
  uintptr_t next_ = uintptr_t{1} << 62;
  std::map<uintptr_t, Range> ranges_;
  std::map<cl_mem, uintptr_t> firsts_;
};

}  // namespace kiln::gpu
