#include "common/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "common/base/error.h"
#include "common/base/protected_files.h"

namespace kiln {
namespace {

struct Closer {
  int descriptor;
  ~Closer() {
    if (descriptor >= 0) close(descriptor);
  }
};

uintptr_t page_size() { return sysconf(_SC_PAGESIZE); }

/// Returns whether all of it arrived.
bool copy_contents(const InputFile& from, int to) {
  for (off_t offset = 0; offset < from.size();) {
    const ssize_t sent = sendfile(to, from.descriptor(), &offset, from.size() - offset);
    if (sent == 0) fail("the file shrank while it was being read");
    if (sent < 0 && errno != EINTR) return false;
  }
  return true;
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path, Owner owner)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open the file: {}", errno_text());
  Closer unless_usable{descriptor_};
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail("cannot read the file: {}", errno_text());
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device, not a regular file");
  size_ = status.st_size;
  if (owner == Owner::kUser) note_file_read(status);
  unless_usable.descriptor = -1;
}

InputFile::~InputFile() { close(descriptor_); }

bool InputFile::is_immutable() const {
  // Neither permissions nor a read-only mount will do: root, or the host of a container, can write.
  constexpr auto kErofsMagic = 0xE0F5E1E2;
  constexpr uint64_t kVerity = 0x100000;
  struct statfs system{};
  struct statx status{};
  return (fstatfs(descriptor_, &system) == 0 &&
          (system.f_type == SQUASHFS_MAGIC || system.f_type == kErofsMagic)) ||
         (statx(descriptor_, "", AT_EMPTY_PATH, 0, &status) == 0 &&
          (status.stx_attributes & (STATX_ATTR_IMMUTABLE | kVerity)) != 0);
}

void InputFile::read(size_t offset, std::span<std::byte> target) const {
  while (!target.empty()) {
    const ssize_t count = pread(descriptor_, target.data(), target.size(), offset);
    if (count == 0) fail("the file shrank while it was being read");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read the file: {}", errno_text());
    offset += count;
    target = target.subspan(count);
  }
}

MappedFile::MappedFile(int descriptor, size_t size) {
  if (size == 0) return;
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) fail("cannot map the file: {}", errno_text());
  bytes_ = {static_cast<const std::byte*>(start), size};
}

std::shared_ptr<const MappedFile> MappedFile::open(const InputFile& file) {
  return std::shared_ptr<const MappedFile>(new MappedFile(file.descriptor(), file.size()));
}

std::shared_ptr<const MappedFile> MappedFile::snapshot(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.is_immutable()) return open(file);
  std::error_code none;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(none);
  for (const bool is_on_disk : {true, false}) {
    const Closer copy{is_on_disk
                          ? ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600)
                          : memfd_create("kiln", MFD_CLOEXEC)};
    if (copy.descriptor < 0 || !copy_contents(file, copy.descriptor)) continue;
    return std::shared_ptr<const MappedFile>(new MappedFile(copy.descriptor, file.size()));
  }
  fail("cannot keep a copy of the file: {}", errno_text());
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
