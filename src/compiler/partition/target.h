#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compiler/lower/backend.h"
#include "compiler/partition/config.h"
#include "compiler/partition/node_kinds.h"
#include "compiler/partition/problem.h"

namespace kiln::partition {

/// A device, as the compiler sees it.
struct Target {
  DeviceSpec spec;
  /// By form.
  std::array<std::shared_ptr<const Backend>, 2> backends;
  KindFilter filter;
  /// Its speeds and sizes are the file's, and the device's own where the file gives none.
  Roofline roofline;

  /// Why it cannot run the node or something in its regions, even in simpler ops.
  std::optional<std::string> refusal(const Node& node) const;

  bool shares_executables_with(const Target& other) const;
  /// Whether the two run the same nodes at the same speed.
  bool is_like(const Target& other) const;
};

/// The backend's speeds and sizes for the device, overridden by any that the file states.
DevicePerf perf_of(const DeviceSpec& spec, const Backend& backend, int threads);

}  // namespace kiln::partition
