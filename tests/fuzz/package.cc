// Loads a package and lists what it holds. It is not run: kernels trust a package that loads.

#include "kiln/package.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "common/package/checksum.h"
#include "target.h"

namespace kiln {
namespace {

// The layout is that of docs/package-format.md.
constexpr size_t kHeader = 64;
constexpr size_t kDescriptorSize = 8, kPayloadSize = 16, kBodyChecksum = 24, kHeaderChecksum = 56;

/// Makes the checksums right as far as the blobs can be followed, or no change would get past them.
/// Parts of more than one piece are left wrong.
void reseal(std::span<std::byte> file) {
  const auto put = [&](size_t at, uint64_t value) { std::memcpy(&file[at], &value, sizeof value); };
  const auto get = [&](size_t at) {
    uint64_t value = 0;
    std::memcpy(&value, &file[at], sizeof value);
    return value;
  };
  for (size_t header = 0, end = kHeader; end <= file.size(); header = end, end += kHeader) {
    if (header > 0) {
      std::vector<uint64_t> pieces;
      for (const size_t field : {kDescriptorSize, kPayloadSize}) {
        const uint64_t size = get(header + field);
        if (end > file.size() || size > file.size() - end) break;
        if (size > 0) pieces.push_back(checksum(file.subspan(end, size)));
        end += round_up(static_cast<int64_t>(size), kHeader);
      }
      put(header + kBodyChecksum, checksum(std::as_bytes(std::span(pieces))));
    }
    put(header + kHeaderChecksum, checksum(file.subspan(header, kHeaderChecksum)));
  }
}

/// The path of a file in memory, which has these bytes until the next call.
std::string as_file(Bytes bytes) {
  static const int file = memfd_create("package", 0);
  KILN_ASSERT(ftruncate(file, std::ssize(bytes)) == 0);
  KILN_ASSERT(pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return fmt::format("/proc/self/fd/{}", file);
}

}  // namespace

void read_any(Bytes input) {
  std::vector bytes(input.begin(), input.end());
  reseal(bytes);
  const Package package = Package::load(as_file(bytes));
  package.layers();
  package.plugins();
  for (const Partition& partition : package.partitions()) {
    accepts([&] { package.extract_partition(partition.name).blobs(); });
  }
}

}  // namespace kiln
