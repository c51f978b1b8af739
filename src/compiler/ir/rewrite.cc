#include "compiler/ir/rewrite.h"

#include <algorithm>
#include <unordered_set>

#include "common/base/interrupt.h"
#include "compiler/ir/structure.h"

namespace kiln {
namespace {

/// A node that binds sizes is left for `remove_dead_code`, which follows symbols too.
bool is_dead(const Node& node) {
  return !node.is_used() && node.new_sizes().empty() && !node.op().as<Input>() &&
         !node.op().as<Return>() && !node.has_effects();
}

class Sweep {
 public:
  Sweep(Graph& graph, const Rules& rules) : graph_(graph), rules_(rules) {}

  /// Returns whether any rule applied.
  bool run() {
    bool changed = false;
    for (auto position = graph_.begin(); !position->op().as<Return>();) {
      poll_interrupt();
      changed |= visit(*position++, 0);
    }
    return changed;
  }

 private:
  /// Rules that undo each other would otherwise recurse without end.
  static constexpr int kMaxDepth = 200;

  /// Erases only `node` and nodes before it.
  bool visit(Node& node, int depth) {
    KILN_ASSERT(depth < kMaxDepth);
    if (is_dead(node)) {
      erase_upstream(node);
      return false;
    }
    if (node.op().as<Constant>() || node.op().as<Input>() || !node.new_sizes().empty())
      return false;

    graph_.insert_before(node);
    const auto position = graph_.insertion_point();
    const Node* previous = position == graph_.begin() ? nullptr : &*std::prev(position);
    Values results;
    for (auto rule = rules_.begin(); rule != rules_.end() && results.empty(); ++rule) {
      results = with_context([&] { return node.origin().text(); }, [&] { return (*rule)(node); });
    }

    std::vector<Node*> added;
    for (auto before = std::make_reverse_iterator(position);
         before.base() != graph_.begin() && &*before != previous; ++before) {
      added.push_back(&*before);
      pending_.insert(&*before);
    }
    if (!results.empty()) replace(node, results);
    // The newest first, so that each is seen after its users.
    for (Node* fresh : added) {
      if (pending_.contains(fresh) && is_dead(*fresh)) erase_upstream(*fresh);
    }
    std::ranges::reverse(added);
    for (Node* fresh : added) {
      if (pending_.erase(fresh) > 0 && !results.empty()) visit(*fresh, depth + 1);
    }
    return !results.empty();
  }

  void replace(Node& node, const Values& results) {
    KILN_ASSERT(std::ssize(results) == node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      KILN_ASSERT(&results[i].node() != &node);
      KILN_ASSERT(compatible(node.output(i).type(), results[i].type()));
      graph_.replace_uses(node.output(i), results[i]);
    }
    erase_upstream(node);
  }

  /// Erases a node at once, and with it those that only it used, to free large constants early.
  void erase_upstream(Node& last) {
    std::vector<Node*> dead{&last};
    while (!dead.empty()) {
      Node* node = dead.back();
      dead.pop_back();
      const Values inputs = node->inputs();
      pending_.erase(node);
      graph_.erase(*node);
      std::unordered_set<Node*> seen;
      for (const Value input : inputs) {
        if (input && seen.insert(&input.node()).second && is_dead(input.node())) {
          dead.push_back(&input.node());
        }
      }
    }
  }

  Graph& graph_;
  const Rules& rules_;
  /// New nodes that are still alive, and still to be visited.
  std::unordered_set<Node*> pending_;
};

}  // namespace

void rewrite(Graph& graph, const Rules& rules) {
  // A sweep follows a chain to its end, so more are needed only where a rewrite enables one
  // upstream.
  constexpr int kMaxSweeps = 8;
  for (int sweep = 0; sweep < kMaxSweeps && Sweep(graph, rules).run(); ++sweep) {
  }
  graph.insert_at_end();
}

}  // namespace kiln
