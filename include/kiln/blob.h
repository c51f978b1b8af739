#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/metadata.h"
#include "kiln/tensor.h"

namespace kiln {

/// One typed piece of a package file. It is immutable and cheap to copy.
class Blob {
 public:
  /// A later Kiln may write other kinds. They can be copied, and are otherwise ignored.
  enum class Kind : uint32_t {
    kMetadata = 1,
    kExecutable = 2,  ///< Compiled code for one device.
    kTensor = 3,      ///< A weight, or a constant of an executable.
    kFeed = 4,        ///< A data set for the input of the same name, with its entries along axis 0.
    kOpaque = 5,      ///< Bytes that mean nothing to Kiln.
    kFlow = 6,        ///< How the programs call the executables.
    kPairing = 7,     ///< In a weights file: which program it was saved with.
    kDecoder = 8,     ///< What a `Generator` runs.
  };

  /// Its types, shapes, programs and backends must be as the compiler wrote them. Names may differ.
  static Blob of_metadata(const Metadata& metadata);
  /// These two share the tensor's elements.
  static Blob of_tensor(std::string_view name, const Tensor& tensor);
  static Blob of_feed(std::string_view name, const Tensor& entries);
  /// Copies the bytes. `executable` names the one that they belong with, if any.
  static Blob of_opaque(std::string_view name, std::span<const std::byte> bytes,
                        std::string_view executable = {});

  Kind kind() const { return kind_; }
  /// "metadata", "executable", "tensor", "feed", "opaque", "flow", "pairing", "decoder" or
  /// "unknown".
  std::string_view kind_name() const;
  /// Empty for the kinds that have none.
  std::string name() const;
  uint64_t byte_size() const { return descriptor_.size() + payload_.size(); }

  /// Each throws for a blob of another kind.
  Metadata metadata() const;
  Tensor tensor() const;           ///< Of a tensor or a feed.
  std::string executable() const;  ///< Of an opaque blob.

  /// The two parts of docs/package-format.md. An opaque blob's bytes are its payload.
  std::span<const std::byte> descriptor() const { return descriptor_; }
  std::span<const std::byte> payload() const { return payload_; }

  /// From those parts, which `owner` keeps alive. The descriptor must be aligned to 8 bytes.
  Blob(Kind kind, std::span<const std::byte> descriptor, std::span<const std::byte> payload,
       std::shared_ptr<const void> owner)
      : kind_(kind), descriptor_(descriptor), payload_(payload), owner_(std::move(owner)) {}

 private:
  Kind kind_;
  std::span<const std::byte> descriptor_;
  std::span<const std::byte> payload_;
  std::shared_ptr<const void> owner_;
};

struct LoadOptions {
  /// Maps the file in place of copying it, so that processes share its pages and start sooner. The
  /// file must then not be overwritten in place or truncated while it is in use, though replacing
  /// it by a rename is safe. The environment variable KILN_SHARE_PAGES=1 also turns this on, and a
  /// file that the system keeps from changing is always mapped.
  bool share_pages = false;
};

/// Reads the file, and checks every byte of it.
std::vector<Blob> read_blobs(const std::filesystem::path& file, const LoadOptions& options = {});

/// The file appears whole or not at all.
void write_blobs(const std::filesystem::path& file, const std::vector<Blob>& blobs);

}  // namespace kiln
