#include "common/base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "common/base/error.h"
#include "common/base/interrupt.h"
#include "common/base/protected_files.h"

namespace kiln {
namespace {

constexpr mode_t kNewFileMode = 0666;  // The umask narrows it.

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

/// Makes a rename last. If it cannot, a power failure brings back the earlier file, which is whole.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path, Durability durability)
    : path_(std::move(path)), target_(path_) {
  struct stat status{};
  const bool replaces = stat(path_.c_str(), &status) == 0;
  if (!replaces && (errno != ENOENT || path_.empty())) fail_with_errno();
  if (replaces) {
    if (!S_ISREG(status.st_mode)) {
      fail("cannot write '{}': it is {}", path_.string(),
           S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    }
    if (is_protected(status)) {
      fail("this would overwrite '{}', which the command reads", path_.string());
    }
    syncs_ = durability == Durability::kSynced;
    std::error_code error;
    if (is_symlink(path_, error)) target_ = canonical(path_, error);
    if (error) fail("cannot write '{}': {}", path_.string(), error.message());
  }
  descriptor_ = open_unnamed(folder_of(target_));
  if (descriptor_ < 0) {
    draft_ = create_draft(target_, [&](const char* name) {
      descriptor_ = ::open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
      return descriptor_ >= 0;
    });
    if (draft_.empty()) fail_with_errno();
  }
  // Some file systems have no permissions to set.
  if (replaces) fchmod(descriptor_, status.st_mode & ACCESSPERMS);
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

void AtomicFile::finish() {
  if (descriptor_ < 0) return;
  flush();
  pending_.shrink_to_fit();
  // EINVAL is from a file system that has nothing to sync to.
  if (syncs_ && fsync(descriptor_) != 0 && errno != EINVAL) fail_with_errno();
  if (draft_.empty()) {
    const std::string source = proc_link(descriptor_);
    draft_ = create_draft(target_, [&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (draft_.empty()) fail_with_errno();
  }
  // Network file systems report a full disk only on closing.
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
}

void AtomicFile::commit() {
  finish();
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno();
  draft_.clear();
  if (syncs_) sync_folder(folder_of(target_));
}

void AtomicFile::fail_with_errno() const {
  const std::string cause = errno_text();
  fail("cannot write '{}': {}", path_.string(), cause);
}

}  // namespace kiln
