#pragma once

#include <set>
#include <string>

#include "compiler/ir/graph.h"
#include "compiler/partition/config.h"

namespace kiln::partition {

/// The kinds of nodes that a device file allows and denies to one device. A kind is an ONNX
/// operator, or one of Glow's node kinds.
class KindFilter {
 public:
  /// `operators` are the names that exist, `folded`. Throws for a kind that is unknown.
  KindFilter(const Config& config, const DeviceSpec& device,
             const std::set<std::string>& operators);

  bool admits(const Node& node) const;
  bool operator==(const KindFilter&) const = default;

 private:
  bool allows_all_;
  std::set<std::string> allowed_;
  std::set<std::string> denied_;
};

}  // namespace kiln::partition
