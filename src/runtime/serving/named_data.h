#pragma once

#include <string_view>
#include <vector>

#include "kiln/runner.h"

namespace kiln::serving {

/// Throws if no anchor has the name. `role` is "input" or "output".
size_t index_of(const std::vector<Anchor>& anchors, std::string_view name, std::string_view role);

/// Throws if an input is unknown, or missing and not optional.
std::vector<Datum> in_order(const std::vector<Anchor>& anchors, const NamedData& inputs);

/// The datum with each view or tensor on a device replaced by a copy, so that it may be kept.
Datum without_views(const Datum& datum);

/// Whether a request wants all its outputs in the host's memory.
inline bool is_on_host(const RunOptions& options) {
  return options.device.empty() && options.device_outputs.empty();
}

}  // namespace kiln::serving
