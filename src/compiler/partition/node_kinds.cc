#include "compiler/partition/node_kinds.h"

#include <algorithm>

#include "common/op_defs/embedding.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/normalize.h"
#include "compiler/ops/glow_kinds.h"
#include "compiler/yaml/fields.h"

namespace kiln::partition {
namespace {

std::set<std::string> to_operators(const Config& config, const std::vector<Mention>& kinds,
                                   const std::set<std::string>& operators) {
  std::set<std::string> names;
  for (const Mention& kind : kinds) {
    const std::string name = yaml::folded(kind.name);
    bool is_known = operators.contains(name);
    if (is_known) names.insert(name);
    for (const GlowKind& glow : glow_kinds()) {
      if (yaml::folded(glow.name) != name) continue;
      is_known = true;
      if (!glow.op_type.empty()) names.insert(yaml::folded(glow.op_type));
    }
    if (!is_known) {
      config.fail_at(kind.line, "unknown kind of node '{}'; name an ONNX operator, such as Conv",
                     kind.name);
    }
  }
  return names;
}

/// What a node stands for. One that was recognized in pieces has the origin of just one of them.
std::vector<std::string> kinds_of(const Node& node) {
  const std::string origin = yaml::folded(node.origin().op_type);
  const Op& op = node.op();
  if (op.as<Attention>()) return {origin, "attention", "matmul", "softmax"};
  if (const auto* softmax = op.as<Softmax>()) {
    return {origin, softmax->log ? "logsoftmax" : "softmax"};
  }
  if (const auto* norm = op.as<LayerNorm>()) {
    return {origin, norm->center ? "layernormalization" : "rmsnormalization"};
  }
  if (op.as<EmbeddingBag>()) return {origin, "embeddingbag", "gather"};
  return {origin};
}

}  // namespace

KindFilter::KindFilter(const Config& config, const DeviceSpec& device,
                       const std::set<std::string>& operators)
    : allows_all_(device.allowed.empty()),
      allowed_(to_operators(config, device.allowed, operators)),
      denied_(to_operators(config, device.denied, operators)) {}

bool KindFilter::admits(const Node& node) const {
  if (allows_all_ && denied_.empty()) return true;
  const std::vector<std::string> kinds = kinds_of(node);
  const auto lists = [&](const std::set<std::string>& names) {
    return std::ranges::any_of(kinds, [&](const auto& kind) { return names.contains(kind); });
  };
  return !lists(denied_) && (allows_all_ || lists(allowed_));
}

}  // namespace kiln::partition
