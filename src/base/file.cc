#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>

#include "base/error.h"

namespace kiln {
namespace {

struct Closer {
  int descriptor;
  ~Closer() { close(descriptor); }
};

uintptr_t page_size() { return sysconf(_SC_PAGESIZE); }

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open the file: {}", errno_text());
  const Closer closer{descriptor};

  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail("cannot read the file: {}", errno_text());
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device, not a regular file");

  std::shared_ptr<MappedFile> file(new MappedFile({}));
  if (const size_t size = status.st_size; size > 0) {
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) fail("cannot map the file: {}", errno_text());
    file->bytes_ = {static_cast<const std::byte*>(start), size};
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::prefetch(Bytes part) const {
  if (part.empty()) return;
  KILN_ASSERT(part.data() >= bytes_.data() && part.data() < bytes_.data() + bytes_.size());
  const size_t head = reinterpret_cast<uintptr_t>(part.data()) % page_size();
  auto* start = const_cast<std::byte*>(part.data()) - head;
#ifdef MADV_POPULATE_READ
  if (madvise(start, head + part.size(), MADV_POPULATE_READ) == 0) return;
#endif
  madvise(start, head + part.size(), MADV_WILLNEED);
}

void MappedFile::release(Bytes part) const {
  // Pages that `part` shares with its neighbors stay.
  const size_t head = -reinterpret_cast<uintptr_t>(part.data()) % page_size();
  if (part.size() < head + page_size()) return;
  // On any other memory, this advice would discard the contents.
  if (part.data() < bytes_.data() || part.data() + part.size() > bytes_.data() + bytes_.size()) {
    return;
  }
  madvise(const_cast<std::byte*>(part.data()) + head,
          (part.size() - head) / page_size() * page_size(), MADV_DONTNEED);
}

}  // namespace kiln
