#include "common/base/protected_files.h"

#include <atomic>
#include <mutex>
#include <set>

namespace kiln {
namespace {

struct ProtectedFiles {
  std::atomic<bool> is_on = false;
  std::mutex mutex;
  std::set<std::pair<dev_t, ino_t>> inodes;
};

ProtectedFiles& protected_files() {
  static ProtectedFiles files;
  return files;
}

}  // namespace

void start_protecting_files() { protected_files().is_on = true; }

void note_file_read(const struct stat& file) {
  ProtectedFiles& files = protected_files();
  if (!files.is_on) return;
  const std::scoped_lock lock(files.mutex);
  files.inodes.emplace(file.st_dev, file.st_ino);
}

void note_file_read(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) == 0) note_file_read(status);
}

bool is_protected(const struct stat& file) {
  ProtectedFiles& files = protected_files();
  if (!files.is_on) return false;
  const std::scoped_lock lock(files.mutex);
  return files.inodes.contains({file.st_dev, file.st_ino});
}

}  // namespace kiln
