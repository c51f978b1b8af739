#include "runtime/devices/cpu/host_info.h"

#include <unistd.h>

#include "common/base/error.h"
#include "common/base/thread_pool.h"
#include "common/registry/registry.h"
#include "kernels/cpu/simd/bfloat16.h"
#include "kernels/cpu/simd/instruction_set.h"

namespace kiln {

DeviceInfo host_info() {
  const int cores = available_cores();
  DeviceInfo info = {kHost, kHost,
                     fmt::format("{} cores, {}", cores, cpu::default_instruction_set().name),
                     static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE), cores};
  if (cpu::bfloat16_speedup() > 1) info.fast_precisions.push_back(DType::kBfloat16);
  if (cpu::has_features(cpu::Features::kSse4) || cpu::has_features(cpu::Features::kNeonDot)) {
    info.fast_precisions.push_back(DType::kInt8);
  }
  return info;
}

}  // namespace kiln
