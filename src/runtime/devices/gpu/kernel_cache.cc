#include "runtime/devices/gpu/kernel_cache.h"

#include <cstdlib>

#include "common/base/atomic_file.h"
#include "common/base/file.h"
#include "common/package/checksum.h"

// A file holds a checksum of the rest, in hexadecimal, then the key, and then the binary. The key
// is the device, the driver and the whole program, so no two kernels can be mistaken for each
// other.

namespace kiln::gpu {
namespace {

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", checksum(bytes_of(text)));
}

/// Empty unless the file is whole and has this key.
std::string read_binary(const std::filesystem::path& path, std::string_view key) try {
  const auto file = MappedFile::open(InputFile(path, InputFile::Owner::kKiln));
  const std::string_view all(reinterpret_cast<const char*>(file->bytes().data()),
                             file->bytes().size());
  const std::string_view stored_digest = all.substr(0, digest({}).size());
  const std::string_view rest = all.substr(stored_digest.size());
  const bool is_good = rest.starts_with(key) && digest(rest) == stored_digest;
  return is_good ? std::string(rest.substr(key.size())) : std::string();
} catch (const Error&) {
  return {};
}

/// Returns whether it could.
bool write_binary(const std::filesystem::path& path, const std::string& key,
                  const BuiltKernel& kernel) try {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  AtomicFile file(path, AtomicFile::Durability::kUnsynced);
  const std::string rest = key + kernel.binary();
  file.write(bytes_of(digest(rest) + rest));
  file.commit();
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

std::filesystem::path kernel_folder() {
  if (const char* folder = std::getenv("KILN_KERNEL_CACHE")) return folder;
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "kiln/kernels"), std::pair("HOME", ".cache/kiln/kernels")}) {
    const char* root = std::getenv(variable);
    if (root && root[0] == '/') return std::filesystem::path(root) / below;
  }
  return {};
}

const SizedKernel& KernelCache::get(const Source& source) {
  const std::scoped_lock lock(mutex_);
  SizedKernel& kernel = kernels_[source.text];
  int limit = driver_.max_threads();
  for (int threads = source.threads; !kernel.built && threads >= kMinThreads; threads /= 4) {
    if (threads > limit) continue;
    std::unique_ptr<BuiltKernel> built = load_or_build(source, threads);
    limit = built->max_threads();
    if (threads <= limit) kernel = {std::move(built), threads};
  }
  if (!kernel.built) {
    fail("{} runs the kernel {} in work-groups of at most {} threads, and Kiln needs {}",
         driver_.hardware().name, source.entry, limit, kMinThreads);
  }
  return kernel;
}

std::unique_ptr<BuiltKernel> KernelCache::load_or_build(const Source& source, int threads) {
  const std::string program = print(source, driver_.dialect(), threads);
  if (folder_.empty()) return driver_.build(source.entry, program);

  const Hardware& hardware = driver_.hardware();
  const std::string key = fmt::format("{}\n{}\n{}", hardware.name, hardware.driver, program) + '\0';
  const std::filesystem::path path = folder_ / fmt::format("{}-{}", source.entry, digest(key));
  if (const std::string binary = read_binary(path, key); !binary.empty()) {
    if (auto kernel = driver_.load(source.entry, binary)) return kernel;
  }
  auto kernel = driver_.build(source.entry, program);
  write_binary(path, key, *kernel);
  return kernel;
}

}  // namespace kiln::gpu
