#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/devices/cuda/functions.h"

namespace kiln::gpu {

/// What a kernel is built for. Versions are as CUDA gives them: 12040 is 12.4.
struct CudaTarget {
  /// Such as 80.
  int capability = 0;
  int driver_version = 0;
};

/// What NVRTC is asked to write.
struct CudaArchitecture {
  int capability = 0;
  /// Machine code, or else PTX for the driver to finish.
  bool is_native = false;

  bool operator==(const CudaArchitecture&) const = default;
};

/// The best of the `known` capabilities that the target can load from an NVRTC of this version.
std::optional<CudaArchitecture> choose_architecture(int version, const std::vector<int>& known,
                                                    const CudaTarget& target);

/// One installation of NVIDIA's compiler, which needs no GPU.
class Nvrtc {
 public:
  /// Throws if the library cannot be loaded, or is too old.
  explicit Nvrtc(const std::string& library);

  int version() const { return version_; }
  /// Such as "NVRTC 13.0 (libnvrtc.so.13)".
  const std::string& name() const { return name_; }
  std::optional<CudaArchitecture> architecture_for(const CudaTarget& target) const {
    return choose_architecture(version_, capabilities_, target);
  }

  /// `entry` names the kernel in errors.
  std::string compile(const std::string& entry, const std::string& program,
                      const CudaArchitecture& architecture) const;

 private:
  void check(int status) const;
  std::string fetch(_nvrtcProgram* program, int (*get_size)(_nvrtcProgram*, size_t*),
                    int (*get)(_nvrtcProgram*, char*)) const;

  NvrtcFunctions api_;
  int version_ = 0;
  std::string name_;
  std::vector<int> capabilities_;
};

/// Those on the library path, in CUDA's toolkits and in pip's wheels.
const std::vector<Nvrtc>& installed_nvrtcs();

/// Those that suit the target, with the best first. Throws, with advice, if there are none.
std::vector<const Nvrtc*> nvrtcs_for(const CudaTarget& target);

}  // namespace kiln::gpu
