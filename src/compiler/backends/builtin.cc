#include "compiler/backends/builtin.h"

#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/gpu/gpu_backend.h"
#include "compiler/backends/reference/reference_backend.h"
#include "runtime/devices/builtin.h"

namespace kiln {

const Registry& compiler_registry() {
  static const Registry registry = [] {
    Registry all;
    const auto add = [&](BackendEntry entry, auto make_backend) {
      all.backends.emplace_back(std::move(entry)).make_backend = make_backend;
    };
    add(cpu_entry(), [](const BackendEntry& entry, LargerWeights larger) {
      return std::make_shared<CpuBackend>(entry, larger);
    });
    add(reference_entry(), [](const BackendEntry& entry, LargerWeights) {
      return std::make_shared<ReferenceBackend>(entry);
    });
    for (const gpu::Api* api : gpu_apis()) {
      add(gpu_entry(*api), [api](const BackendEntry& entry, LargerWeights) {
        return std::make_shared<GpuBackend>(entry, [api] { return api->list_if_any(); });
      });
    }
    return all;
  }();
  return registry;
}

}  // namespace kiln
