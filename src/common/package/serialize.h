#pragma once

#include <vector>

#include "common/package/contents.h"

namespace kiln {

/// The opaque blobs that hold `PackageContents::files` name this as their executable.
inline constexpr std::string_view kFolderFiles = "folder";

/// The payloads share the contents' tensors.
std::vector<Blob> serialize(const PackageContents& contents);

/// The tensors are views of the payloads. Throws if the blobs do not make one whole package.
PackageContents deserialize(const std::vector<Blob>& blobs);

/// These two store an executable alone, without its constants. The second trusts its bytes, which
/// must be aligned to 8.
Blob bare_executable_blob(const Executable& executable);
Executable read_bare_executable(const void* descriptor);

/// Covers the metadata that the compiled code relies on: types, shapes, programs and backends.
uint64_t interface_checksum(const Metadata& metadata);

/// Of the blobs that hold compiled code, whatever others lie among them.
uint64_t program_checksum(const std::vector<Blob>& blobs);

/// For the weights file that goes with these blobs.
Blob pairing_blob(const std::vector<Blob>& program);

}  // namespace kiln
