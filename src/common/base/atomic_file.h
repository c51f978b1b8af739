#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <vector>

#include "common/base/file.h"

namespace kiln {

/// A file that takes its place on `commit`, whole, and otherwise leaves no trace. It replaces what
/// a symbolic link leads to, and keeps the permissions of the file that it replaces. It refuses to
/// replace a protected file: see `protected_files.h`.
class AtomicFile {
 public:
  /// What becomes of an earlier file if the power fails. A `kSynced` draft is on the disk before it
  /// replaces one, so that one of the two survives. `kUnsynced` suits what is quick to make again.
  enum class Durability : uint8_t { kSynced, kUnsynced };

  explicit AtomicFile(std::filesystem::path path, Durability durability = Durability::kSynced);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  const std::filesystem::path& target() const { return target_; }

  void write(Bytes bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// Does all of `commit` that needs room on the disk or can be interrupted, and closes the draft.
  /// Where files belong together, finish each before committing any.
  void finish();
  void commit();

 private:
  void flush();
  [[noreturn]] void fail_with_errno() const;

  /// As it was given, and with its links followed.
  std::filesystem::path path_;
  std::filesystem::path target_;
  /// Empty while the draft has no name.
  std::filesystem::path draft_;
  int descriptor_ = -1;
  bool syncs_ = false;
  std::vector<std::byte> pending_;
};

}  // namespace kiln
