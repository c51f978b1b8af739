#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace kiln {

/// A local rewrite. It builds and returns replacements for a node's results, or returns none. It
/// may leave unused nodes behind, but must not require anything new of sizes unless it succeeds.
class Rule {
 public:
  /// For one kind of op that has one result.
  template <class T>
  Rule(std::optional<Value> (*rewrite)(Match<T>))
      : tag_(&kOpTag<T>), apply_([rewrite](Node& node) {
          const std::optional<Value> result = rewrite({*node.op().as<T>(), node});
          return result ? Values{*result} : Values{};
        }) {}

  /// For any node.
  Rule(Values (*rewrite)(Node&)) : apply_(rewrite) {}
  explicit Rule(std::function<Values(Node&)> rewrite) : apply_(std::move(rewrite)) {}

  Values operator()(Node& node) const {
    return !tag_ || tag_ == node.op().tag() ? apply_(node) : Values{};
  }

 private:
  const char* tag_ = nullptr;
  std::function<Values(Node&)> apply_;
};

using Rules = std::vector<Rule>;

/// Applies the first rule that fits to each node in order, new nodes included, until none fits.
/// It checks each replacement's type, rewires the users, and removes what has died.
void rewrite(Graph& graph, const Rules& rules);

}  // namespace kiln
