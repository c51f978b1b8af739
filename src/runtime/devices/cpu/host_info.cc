#include "runtime/devices/cpu/host_info.h"

#include <unistd.h>

#include "common/base/error.h"
#include "common/base/thread_pool.h"
#include "common/registry/registry.h"
#include "kernels/cpu/simd/instruction_set.h"

namespace kiln {

DeviceInfo host_info() {
  const int cores = available_cores();
  return {kHost, kHost, fmt::format("{} cores, {}", cores, cpu::default_instruction_set().name),
          static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE), cores};
}

}  // namespace kiln
