#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

// Reading files. Errors give the cause and leave the path to the caller.

namespace kiln {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A regular file that is open for reading.
class InputFile {
 public:
  /// A user's file counts among the inputs that `protect_inputs` guards.
  enum class Owner : uint8_t { kUser, kKiln };

  explicit InputFile(const std::filesystem::path& path, Owner owner = Owner::kUser);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  int descriptor() const { return descriptor_; }
  size_t size() const { return size_; }

  /// Whether the system keeps every process from changing the file's contents.
  bool is_immutable() const;

  /// Fills `target` from `offset` on. Several threads may read at once.
  void read(size_t offset, std::span<std::byte> target) const;

 private:
  int descriptor_;
  size_t size_ = 0;
};

/// A whole file, mapped read-only.
class MappedFile {
 public:
  /// The bytes follow any later change to the file, and reading past a new end kills the process.
  static std::shared_ptr<const MappedFile> open(const InputFile& file);
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path) {
    return open(InputFile(path));
  }
  /// Maps a copy that no other process can reach. It lies in the folder for temporary files, where
  /// it need not take memory, or in memory if that folder cannot hold it.
  static std::shared_ptr<const MappedFile> snapshot(const std::filesystem::path& path);

  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  Bytes bytes() const { return bytes_; }

  /// Maps the pages of `part` in one step, which is quicker than faulting on each.
  void prefetch(Bytes part) const;

  /// Takes the pages of `part` out of this process's resident memory. They stay readable.
  void release(Bytes part) const;

 private:
  MappedFile(int descriptor, size_t size);

  Bytes bytes_;
};

}  // namespace kiln
