#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

namespace kiln {

using Bytes = std::span<const std::byte>;

/// A whole regular file, mapped read-only. Errors give the cause and leave the path to the caller.
class MappedFile {
 public:
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  Bytes bytes() const { return bytes_; }

  /// Maps the pages of `part` in one step, which is quicker than faulting on each.
  void prefetch(Bytes part) const;

  /// Takes the pages of `part` out of this process's resident memory. They stay readable.
  void release(Bytes part) const;

 private:
  explicit MappedFile(Bytes bytes) : bytes_(bytes) {}

  Bytes bytes_;
};

/// A file that takes its place on `commit`, whole, and otherwise leaves no trace.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(Bytes bytes);
  void commit();

 private:
  void flush();
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
  std::vector<std::byte> pending_;
};

}  // namespace kiln
