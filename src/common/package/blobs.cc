#include "common/package/blobs.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "common/base/function_ref.h"
#include "common/base/integer.h"
#include "common/base/memory.h"
#include "common/base/thread_pool.h"
#include "common/package/checksum.h"

namespace kiln {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic = {'\x89', 'K', 'I', 'L', 'N', '\r', '\n', '\x1a'};
constexpr uint32_t kFormatVersion = 1;

/// Bodies are hashed in pieces of this size, so that threads can share one large tensor.
constexpr size_t kPiece = size_t{2} << 20;

struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t blob_count = 0;
  uint64_t file_size = 0;
  std::array<uint64_t, 4> reserved{};
  uint64_t checksum = 0;
};

struct BlobHeader {
  Blob::Kind kind{};
  uint32_t unused = 0;
  uint64_t descriptor_size = 0;
  uint64_t payload_size = 0;
  uint64_t body_checksum = 0;
  std::array<uint64_t, 3> reserved{};
  uint64_t checksum = 0;
};

static_assert(sizeof(FileHeader) == kAlignment && sizeof(BlobHeader) == kAlignment);

template <class Header>
Bytes bytes_of(const Header& header) {
  return std::as_bytes(std::span(&header, 1));
}

template <class Header>
uint64_t header_checksum(const Header& header) {
  return checksum(bytes_of(header).first(offsetof(Header, checksum)));
}

template <class Header>
Header header_at(Bytes file, size_t offset) {
  Header header;
  std::memcpy(&header, file.data() + offset, sizeof header);
  return header;
}

size_t padded(size_t size) { return round_up(static_cast<int64_t>(size), kAlignment); }

int threads_for(size_t bytes) {
  constexpr int kMaxThreads = 8;
  return bytes > 2 * kPiece ? std::min(available_cores(), kMaxThreads) : 1;
}

/// For each blob, the checksum of the checksums of the pieces of its descriptor and its payload.
std::vector<uint64_t> body_checksums(const std::vector<Blob>& blobs, const MappedFile* file) {
  std::vector<Bytes> pieces;
  std::vector<size_t> first_piece;
  size_t total = 0;
  for (const Blob& blob : blobs) {
    first_piece.push_back(pieces.size());
    for (const Bytes part : {blob.descriptor(), blob.payload()}) {
      for (size_t at = 0; at < part.size(); at += kPiece) {
        pieces.push_back(part.subspan(at, std::min(kPiece, part.size() - at)));
      }
      total += part.size();
    }
  }
  first_piece.push_back(pieces.size());

  std::vector<uint64_t> sums(pieces.size());
  ThreadPool pool(threads_for(total));
  pool.run(std::ssize(pieces), [&](int64_t i, int /*worker*/) {
    if (file && pieces[i].size() > kPiece / 16) file->prefetch(pieces[i]);
    sums[i] = checksum(pieces[i]);
  });

  std::vector<uint64_t> result;
  for (size_t i = 0; i < blobs.size(); ++i) {
    const size_t count = first_piece[i + 1] - first_piece[i];
    result.push_back(checksum(std::as_bytes(std::span(sums).subspan(first_piece[i], count))));
  }
  return result;
}

/// `file` is at least the start of one that has `size` bytes.
FileHeader checked_file_header(Bytes file, size_t size) {
  if (file.empty()) fail("the file is empty");
  if (std::memcmp(file.data(), kMagic.data(), std::min(file.size(), kMagic.size())) != 0) {
    fail("this is not a Kiln package; if it is an ONNX model, compile it first");
  }
  if (file.size() < sizeof(FileHeader)) fail("the package is truncated: its header is incomplete");
  const auto header = header_at<FileHeader>(file, 0);
  if (header.checksum != header_checksum(header)) fail("the package's header is damaged");
  if (header.version > kFormatVersion) {
    fail("the package has format {}, but this Kiln reads formats up to {}; upgrade Kiln",
         header.version, kFormatVersion);
  }
  if (header.file_size != size) {
    fail("the package is {}: it has {} bytes, not {}",
         size < header.file_size ? "truncated" : "damaged", size, header.file_size);
  }
  return header;
}

struct FileContents {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  /// Null if the bytes are a copy.
  const MappedFile* mapping = nullptr;
};

bool shares_pages(const InputFile& file, const LoadOptions& options) {
  const char* variable = std::getenv("KILN_SHARE_PAGES");
  const std::string_view setting = variable ? variable : "";
  if (!setting.empty() && setting != "0" && setting != "1") {
    fail("KILN_SHARE_PAGES is '{}', but must be 0 or 1", setting);
  }
  return options.share_pages || setting == "1" || file.is_immutable();
}

FileContents contents_of_file(const InputFile& file, const LoadOptions& options) {
  if (shares_pages(file, options)) {
    const std::shared_ptr<const MappedFile> mapping = MappedFile::open(file);
    return {mapping->bytes(), mapping, mapping.get()};
  }
  // A file that is no package is refused before it takes any memory.
  std::array<std::byte, sizeof(FileHeader)> header;
  const std::span start = std::span(header).first(std::min(header.size(), file.size()));
  file.read(0, start);
  checked_file_header(start, file.size());

  const std::shared_ptr<std::byte> copy = allocate_pages(file.size());
  ThreadPool pool(threads_for(file.size()));
  pool.run(ceil_div(static_cast<int64_t>(file.size()), kPiece), [&](int64_t i, int /*worker*/) {
    const size_t offset = i * kPiece;
    file.read(offset, {copy.get() + offset, std::min(kPiece, file.size() - offset)});
  });
  return {{copy.get(), file.size()}, copy};
}

std::vector<Blob> parse_blobs(const FileContents& contents) {
  const Bytes file = contents.bytes;
  const FileHeader file_header = checked_file_header(file, file.size());

  std::vector<Blob> blobs;
  std::vector<uint64_t> expected;
  size_t offset = sizeof(FileHeader);
  const auto require = [&](bool intact, size_t blob) {
    if (!intact) fail("the package is damaged: blob {} fails its check", blob);
  };
  const auto take = [&](uint64_t size) {
    require(size <= file.size() && padded(size) <= file.size() - offset, blobs.size());
    const Bytes part = file.subspan(offset, padded(size));
    const auto is_zero = [](std::byte byte) { return byte == std::byte{}; };
    require(std::ranges::all_of(part.subspan(size), is_zero), blobs.size());
    offset += part.size();
    return part.first(size);
  };
  while (blobs.size() < file_header.blob_count) {
    const auto header = header_at<BlobHeader>(take(sizeof(BlobHeader)), 0);
    require(header.checksum == header_checksum(header), blobs.size());
    blobs.push_back(
        {header.kind, take(header.descriptor_size), take(header.payload_size), contents.owner});
    expected.push_back(header.body_checksum);
  }
  require(offset == file.size(), blobs.size());

  const std::vector<uint64_t> actual = body_checksums(blobs, contents.mapping);
  for (size_t i = 0; i < blobs.size(); ++i) require(actual[i] == expected[i], i);
  return blobs;
}

void encode_blobs(const std::vector<Blob>& blobs, FunctionRef<void(Bytes)> write) {
  const auto write_padded = [&](Bytes part) {
    static constexpr std::array<std::byte, kAlignment> kZeros{};
    write(part);
    write(Bytes(kZeros).first(padded(part.size()) - part.size()));
  };

  FileHeader file_header{.blob_count = static_cast<uint32_t>(blobs.size()),
                         .file_size = sizeof(FileHeader)};
  for (const Blob& blob : blobs) {
    file_header.file_size +=
        sizeof(BlobHeader) + padded(blob.descriptor().size()) + padded(blob.payload().size());
  }
  file_header.checksum = header_checksum(file_header);
  write(bytes_of(file_header));

  const std::vector<uint64_t> sums = body_checksums(blobs, nullptr);
  for (size_t i = 0; i < blobs.size(); ++i) {
    BlobHeader header{.kind = blobs[i].kind(),
                      .descriptor_size = blobs[i].descriptor().size(),
                      .payload_size = blobs[i].payload().size(),
                      .body_checksum = sums[i]};
    header.checksum = header_checksum(header);
    write(bytes_of(header));
    write_padded(blobs[i].descriptor());
    write_padded(blobs[i].payload());
  }
}

}  // namespace

bool starts_like_package(Bytes file) {
  return file.size() >= kMagic.size() &&
         std::memcmp(file.data(), kMagic.data(), kMagic.size()) == 0;
}

std::vector<Blob> read_blobs(const std::filesystem::path& file, const LoadOptions& options) {
  return with_context([&] { return file.string(); },
                      [&] { return parse_blobs(contents_of_file(InputFile(file), options)); });
}

void write_blobs(const std::filesystem::path& file, const std::vector<Blob>& blobs) {
  AtomicFile draft(file);
  write_blobs(draft, blobs);
  draft.commit();
}

void write_blobs(AtomicFile& file, const std::vector<Blob>& blobs) {
  encode_blobs(blobs, [&](Bytes part) { file.write(part); });
}

std::vector<Blob> blobs_from_bytes(Bytes file) {
  checked_file_header(file, file.size());
  const std::shared_ptr<std::byte> copy = allocate_pages(file.size());
  std::ranges::copy(file, copy.get());
  return parse_blobs({{copy.get(), file.size()}, copy});
}

std::vector<std::byte> blobs_to_bytes(const std::vector<Blob>& blobs) {
  std::vector<std::byte> file;
  encode_blobs(blobs, [&](Bytes part) { file.insert(file.end(), part.begin(), part.end()); });
  return file;
}

}  // namespace kiln
