#include "provider/claims.h"

#include <algorithm>
#include <set>

#include "common/base/dtype.h"
#include "common/base/memory.h"
#include "kiln/operators.h"
#include "kiln/profile.h"
#include "provider/onnx_writer.h"

namespace kiln::provider {
namespace {

/// ONNX Runtime packs the types that are narrower than a byte, and Kiln's tensors do not.
bool can_pass(const HostValue* value) {
  return !value || (value->dtype && (value->constant || value->dtype == DType::kBool ||
                                     bit_width(*value->dtype) >= 8));
}

/// It was checked against the whole model, and may name layers of other parts.
std::shared_ptr<const Profile> profile_for(const Part& part, Profile profile) {
  std::set<std::string> names;
  for (const HostNode* node : part) {
    names.insert(node->name);
    if (node->outputs[0]) names.insert(node->outputs[0]->name);
  }
  const auto is_elsewhere = [&](const std::string& layer) { return !names.contains(layer); };
  std::erase_if(profile.float_layers, is_elsewhere);
  std::erase_if(profile.bfloat16_layers, is_elsewhere);
  profile.model.clear();
  return std::make_shared<Profile>(std::move(profile));
}

class Claimer {
 public:
  Claimer(const HostGraph& graph, const CompileOptions& options, const OrtLogger* logger)
      : graph_(graph), options_(options), logger_(logger), is_left_(graph.nodes.size()) {
    std::set<std::pair<std::string, std::string>> known;
    for (const SupportedOperator& each : supported_operators()) {
      known.emplace(each.domain == "ai.onnx" ? "" : each.domain, each.name);
    }
    for (const HostNode& node : graph.nodes) {
      if (node.has_subgraphs) {
        leave(node, "Kiln takes what lies inside it instead");
      } else if (!known.contains({node.domain, node.op_type})) {
        leave(node, "Kiln lacks its operator");
      } else if (!std::ranges::all_of(node.inputs, can_pass) ||
                 !std::ranges::all_of(node.outputs, can_pass)) {
        leave(node, "it has a value that is not a plain tensor of numbers");
      }
    }
  }

  std::vector<Claim> claim() {
    for (;;) {
      const std::vector<Part> parts = split();
      std::erase_if(packages_, [&](const auto& x) { return !std::ranges::count(parts, x.first); });
      bool is_settled = true;
      for (const Part& part : parts) is_settled &= packages_.contains(part) || try_compile(part);
      if (!is_settled) continue;
      std::vector<Claim> claims;
      for (const Part& part : parts) claims.push_back({part, packages_.at(part)});
      return claims;
    }
  }

 private:
  void leave(const HostNode& node, std::string_view reason) {
    is_left_[node.index] = true;
    log(logger_, ORT_LOGGING_LEVEL_INFO,
        fmt::format("node '{}' ({}) is left to ONNX Runtime: {}", node.name, node.op_type, reason));
  }

  /// A node's part is the most times that a path to it passes from Kiln to ONNX Runtime.
  std::vector<Part> split() {
    std::vector<size_t> levels(graph_.nodes.size());
    std::map<size_t, Part> by_level;
    for (const HostNode& node : graph_.nodes) {
      const auto level_if = [&](bool is_left) {
        size_t level = 0;
        for (const HostValue* x : node.inputs) {
          if (!x || !x->producer) continue;
          const size_t from = x->producer->index;
          level = std::max(level, levels[from] + (is_left && !is_left_[from] ? 1 : 0));
        }
        return level;
      };
      const auto enters_without_rank = [&, level = level_if(false)](const HostValue* x) {
        return x && !x->shape && !x->constant &&
               (!x->producer || is_left_[x->producer->index] ||
                levels[x->producer->index] != level);
      };
      if (!is_left_[node.index] && std::ranges::any_of(node.inputs, enters_without_rank)) {
        leave(node, "the rank of an input is unknown");
      }
      levels[node.index] = level_if(is_left_[node.index]);
      if (!is_left_[node.index]) by_level[levels[node.index]].push_back(&node);
    }
    std::vector<Part> parts;
    for (auto& level : by_level) parts.push_back(std::move(level.second));
    return parts;
  }

  bool try_compile(const Part& part) {
    try {
      WrittenModel model = write_model(graph_, part);
      CompileOptions options = options_;
      options.initializers = std::move(model.initializers);
      std::shared_ptr<const Profile>& profile = options.quantize.profile;
      if (profile) profile = profile_for(part, *profile);
      packages_.emplace(part, compile(std::as_bytes(std::span(model.bytes)), options));
      return true;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      leave_culprits(part, error.what());
      return false;
    }
  }

  /// Those that the message names, or else all. An operator that fails again and again goes with
  /// all its nodes, so that compiling is not repeated for each.
  void leave_culprits(const Part& part, std::string_view message) {
    constexpr int kMostFailures = 4;
    log(logger_, ORT_LOGGING_LEVEL_WARNING,
        fmt::format("Kiln leaves a part to ONNX Runtime: {}", message));
    bool is_named = false;
    for (const HostNode* node : part) {
      if (message.find(fmt::format("node '{}' (", node->name)) == std::string_view::npos) continue;
      is_named = is_left_[node->index] = true;
      ++failures_[node->op_type];
    }
    for (const HostNode* node : part) {
      if (!is_named || failures_[node->op_type] >= kMostFailures) is_left_[node->index] = true;
    }
  }

  const HostGraph& graph_;
  const CompileOptions& options_;
  const OrtLogger* logger_;
  /// By node.
  std::vector<bool> is_left_;
  std::map<Part, Package> packages_;
  std::map<std::string, int> failures_;
};

}  // namespace

std::vector<Claim> claim_parts(const HostGraph& graph, const CompileOptions& options,
                               const OrtLogger* logger) {
  return Claimer(graph, options, logger).claim();
}

}  // namespace kiln::provider
