#include "runtime/devices/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <sstream>

#include "common/base/error.h"

namespace kiln::gpu {
namespace {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;

int major_of(int version) { return version / 1000; }

/// The entries of the folders whose names begin so. A folder that cannot be read has none.
Paths entries_of(const Paths& folders, std::string_view prefix) {
  Paths found;
  for (const Path& folder : folders) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
         entry.increment(error)) {
      if (entry->path().filename().string().starts_with(prefix)) found.push_back(entry->path());
    }
  }
  std::ranges::sort(found);
  return found;
}

/// Relative ones are left out, so that the working folder never supplies a library.
void add_folders_in(const char* variable, Paths& folders) {
  const char* value = std::getenv(variable);
  std::istringstream list(value ? value : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
}

/// Where pip's packages may be: beside the module, or in the environment that has the command.
Paths python_folders() {
  Paths folders;
  Dl_info self = {};
  if (dladdr(reinterpret_cast<void*>(&python_folders), &self) && Path(self.dli_fname).is_absolute())
    folders.push_back(Path(self.dli_fname).parent_path().parent_path());
  std::error_code ignored;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  if (program.is_absolute()) {
    const Path libraries = program.parent_path().parent_path() / "lib";
    std::ranges::copy(entries_of(entries_of({libraries}, "python3"), "site-packages"),
                      std::back_inserter(folders));
  }
  add_folders_in("PYTHONPATH", folders);
  return folders;
}

Paths library_folders() {
  Paths roots = entries_of(entries_of(python_folders(), "nvidia"), "cu");
  add_folders_in("CUDA_HOME", roots);
  add_folders_in("CUDA_PATH", roots);
  std::ranges::copy(entries_of({"/usr/local"}, "cuda"), std::back_inserter(roots));
  return entries_of(roots, "lib");
}

std::vector<Nvrtc> find_nvrtcs() {
  Paths libraries = {"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};
  std::ranges::copy(entries_of(library_folders(), "libnvrtc.so."), std::back_inserter(libraries));
  std::vector<Nvrtc> found;
  for (const Path& library : libraries) {
    try {
      Nvrtc nvrtc(library.string());
      if (std::ranges::count(found, nvrtc.version(), &Nvrtc::version) > 0) continue;
      // NVRTC later asks for this by its name alone.
      for (const Path& builtins : entries_of({library.parent_path()}, "libnvrtc-builtins.so."))
        Library::can_load(builtins.c_str());
      found.push_back(std::move(nvrtc));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): most of the names are not there.
    }
  }
  return found;
}

}  // namespace

std::optional<CudaArchitecture> choose_architecture(int version, const std::vector<int>& known,
                                                    const CudaTarget& target) {
  int nearest = 0;
  for (const int each : known)
    nearest = each <= target.capability ? std::max(nearest, each) : nearest;
  if (nearest == 0) return std::nullopt;
  // Machine code runs on later GPUs of its generation, and on any driver of its major version.
  const bool is_native = nearest / 10 == target.capability / 10;
  const bool loads = is_native ? major_of(version) <= major_of(target.driver_version)
                               : version <= target.driver_version;
  return loads ? std::optional(CudaArchitecture{nearest, is_native}) : std::nullopt;
}

Nvrtc::Nvrtc(const std::string& library) : api_{Library({library.c_str()}, "NVRTC is missing")} {
  int major = 0, minor = 0, count = 0;
  check(api_.nvrtcVersion(&major, &minor));
  version_ = 1000 * major + 10 * minor;
  name_ = fmt::format("NVRTC {}.{} ({})", major, minor, library);
  check(api_.nvrtcGetNumSupportedArchs(&count));
  capabilities_.resize(count);
  check(api_.nvrtcGetSupportedArchs(capabilities_.data()));
}

void Nvrtc::check(int status) const {
  if (status != kNvrtcSuccess) fail("{} failed: {}", name_, api_.nvrtcGetErrorString(status));
}

std::string Nvrtc::fetch(_nvrtcProgram* program, int (*get_size)(_nvrtcProgram*, size_t*),
                         int (*get)(_nvrtcProgram*, char*)) const {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

std::string Nvrtc::compile(const std::string& entry, const std::string& text,
                           const CudaArchitecture& architecture) const {
  _nvrtcProgram* program = nullptr;
  check(api_.nvrtcCreateProgram(&program, text.c_str(), entry.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<_nvrtcProgram*, int (*)(_nvrtcProgram**)> guard(&program,
                                                                        api_.nvrtcDestroyProgram);

  const std::string target =
      fmt::format("{}_{}", architecture.is_native ? "sm" : "compute", architecture.capability);
  const std::string option = "--gpu-architecture=" + target;
  const char* options[] = {option.c_str(), "--disable-warnings"};
  if (const int status = api_.nvrtcCompileProgram(program, std::size(options), options)) {
    fail("{} could not build the kernel {} for {} ({}):\n{}", name_, entry, target,
         api_.nvrtcGetErrorString(status),
         fetch(program, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog).c_str());
  }
  return architecture.is_native ? fetch(program, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN)
                                : fetch(program, api_.nvrtcGetPTXSize, api_.nvrtcGetPTX);
}

const std::vector<Nvrtc>& installed_nvrtcs() {
  static const auto* const all = new std::vector(find_nvrtcs());
  return *all;
}

std::vector<const Nvrtc*> nvrtcs_for(const CudaTarget& target) {
  constexpr std::string_view kAdvice =
      "run pip install 'tensorkiln[cuda]', or install a CUDA toolkit";
  if (installed_nvrtcs().empty()) fail("NVRTC is missing; {}", kAdvice);
  std::vector<const Nvrtc*> suited;
  std::string others;
  for (const Nvrtc& nvrtc : installed_nvrtcs()) {
    if (nvrtc.architecture_for(target)) suited.push_back(&nvrtc);
    others += (others.empty() ? "" : ", ") + nvrtc.name();
  }
  if (suited.empty()) {
    fail("a GPU of sm_{} with a driver for CUDA {}.{} cannot use {}; {} that suits both",
         target.capability, major_of(target.driver_version), target.driver_version % 1000 / 10,
         others, kAdvice);
  }
  std::ranges::sort(suited, std::greater(), [&](const Nvrtc* nvrtc) {
    return std::pair(nvrtc->architecture_for(target)->capability, nvrtc->version());
  });
  return suited;
}

}  // namespace kiln::gpu
