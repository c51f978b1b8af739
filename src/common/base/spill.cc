#include "common/base/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

namespace kiln {

Tensor spilled(const Tensor& tensor) {
  const size_t size = tensor.byte_size();
  // A write past this limit would end the process.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return tensor;
  std::error_code none;
  const int descriptor = open(std::filesystem::temp_directory_path(none).c_str(),
                              O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return tensor;
  const bool is_written = write(descriptor, tensor.data(), size) == static_cast<ssize_t>(size);
  void* start =
      is_written ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (start == MAP_FAILED) return tensor;
  return Tensor::view(tensor.dtype(), tensor.shape(), start,
                      std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }));
}

}  // namespace kiln
