#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace kiln {

/// A file that takes its place on `commit`, whole, and otherwise leaves no trace. It replaces what
/// a symbolic link leads to, and keeps the permissions of the file that it replaces.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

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
  std::vector<std::byte> pending_;
};

}  // namespace kiln
