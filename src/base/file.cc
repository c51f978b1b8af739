#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"

namespace kiln {
namespace {

constexpr mode_t kNewFileMode = 0666;  // The umask narrows it.

struct Closer {
  int descriptor;
  ~Closer() { close(descriptor); }
};

uintptr_t page_size() { return sysconf(_SC_PAGESIZE); }

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Calls `create` with hidden names beside `path` until one is free. Empty if it fails otherwise.
template <class Create>
std::filesystem::path create_draft(const std::filesystem::path& path, const Create& create) {
  static std::atomic<unsigned> serial = 0;
  while (true) {
    std::filesystem::path draft = folder_of(path) / fmt::format(".kiln-{}-{}", getpid(), serial++);
    if (create(draft.c_str())) return draft;
    if (errno != EEXIST) return {};
  }
}

std::string proc_link(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file with no name vanishes however the process ends. Returns -1 if the file system has no
/// such files, or if there is no /proc through which to name it later.
int open_unnamed(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (descriptor < 0 || access(proc_link(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
  return -1;
}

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

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    fail("cannot write '{}': it is {}", path_.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  descriptor_ = open_unnamed(folder_of(path_));
  if (descriptor_ >= 0) return;
  draft_ = create_draft(path_, [&](const char* name) {
    descriptor_ = ::open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    return descriptor_ >= 0;
  });
  if (draft_.empty()) fail_with_errno();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(Bytes bytes) {
  // Aligned writes of this size let the page cache hold the file in huge pages, which map faster.
  constexpr size_t kPiece = size_t{2} << 20;
  while (!bytes.empty()) {
    const Bytes part = bytes.first(std::min(bytes.size(), kPiece - pending_.size()));
    pending_.insert(pending_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
    if (pending_.size() == kPiece) flush();
  }
}

void AtomicFile::flush() {
  poll_interrupt();
  for (Bytes bytes = pending_; !bytes.empty();) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno();
    if (written > 0) bytes = bytes.subspan(written);
  }
  pending_.clear();
}

void AtomicFile::commit() {
  flush();
  if (draft_.empty()) {
    const std::string source = proc_link(descriptor_);
    const auto link_as = [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(path_.c_str())) return;
    // Only a rename can replace a file in one step.
    if (errno == EEXIST) draft_ = create_draft(path_, link_as);
    if (draft_.empty()) fail_with_errno();
  }
  // Network file systems report a full disk only on closing.
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail_with_errno();
  draft_.clear();
}

void AtomicFile::fail_with_errno() const {
  const std::string cause = errno_text();
  fail("cannot write '{}': {}", path_.string(), cause);
}

}  // namespace kiln
