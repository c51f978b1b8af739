#include "compiler/frontend/remedy.h"

#include <algorithm>
#include <set>

#include "compiler/frontend/errors.h"
#include "compiler/ir/structure.h"

namespace kiln::frontend {
namespace {

/// Walks back from values and sizes to the model's inputs.
class Sources {
 public:
  explicit Sources(const Region& innermost) : region_(innermost) {
    for (const Region* region = &innermost; region; region = region->outer()) {
      model_graph_ = &region->graph();
      for (const Node& node : region->graph()) {
        for (const Dim& symbol : node.new_sizes()) {
          if (const auto id = symbol.symbol_id()) binders_[*id] = &node;
        }
      }
    }
  }

  void add(const Node& node) {
    if (seen_.insert(&node).second) pending_.push_back(&node);
  }

  void add(const Dim& size) {
    for (const int id : size.symbols()) {
      const auto binder = binders_.find(id);
      if (binder == binders_.end()) continue;
      if (is_model_input(*binder->second)) {
        axes_.insert(id);
      } else {
        add(*binder->second);
      }
    }
  }

  Remedy remedy() {
    while (!pending_.empty()) {
      const Node& node = *pending_.back();
      pending_.pop_back();
      expand(node);
    }
    if (depends_on_loop_) return {"it changes as a loop runs"};
    std::vector<std::string> by_value;
    std::vector<std::string> by_size;
    std::vector<std::string> axes;
    for (const Value input : model_graph_->inputs()) {
      if (seen_.contains(&input.node())) {
        by_value.push_back(input.name());
        continue;
      }
      for (const Dim& symbol : input.node().new_sizes()) {
        if (!axes_.contains(symbol.symbol_id().value_or(-1))) continue;
        if (std::ranges::count(axes, symbol.text()) == 0) axes.push_back(symbol.text());
        if (by_size.empty() || by_size.back() != input.name()) by_size.push_back(input.name());
      }
    }
    if (by_value.empty() && axes.empty()) return {"only a run can compute it"};
    const Needs needs{by_value, by_size};
    const std::string fix = fmt::format("fix {} (--dim NAME=N)", quoted_list(axes));
    if (by_value.empty()) {
      return {fmt::format("it depends on the shape of {0}: {1}, or freeze {0} (--freeze NAME=FILE)",
                          quoted_list(by_size), fix),
              needs};
    }
    return {fmt::format("it depends on the model's input {0}: {1}freeze {0} (--freeze NAME=FILE)",
                        quoted_list(by_value), axes.empty() ? "" : fix + ", and "),
            needs};
  }

 private:
  bool is_model_input(const Node& node) const {
    return node.op().as<Input>() != nullptr && &node.graph() == model_graph_;
  }

  void expand(const Node& node) {
    if (node.op().as<Input>()) {
      if (const Value outer = region_.source(node.output()); outer != node.output()) {
        add(outer.node());
      } else if (!is_model_input(node)) {
        depends_on_loop_ = true;
      }
      return;
    }
    for (const Value input : node.inputs()) {
      if (input) add(input.node());
    }
    Attributes attributes = node.op().attributes();
    for_each_dim(attributes, [&](const Dim& size) { add(size); });
  }

  const Region& region_;
  const Graph* model_graph_ = nullptr;
  std::map<int, const Node*> binders_;
  std::set<const Node*> seen_;
  std::vector<const Node*> pending_;
  std::set<int> axes_;
  bool depends_on_loop_ = false;
};

}  // namespace

Remedy remedy_for_value(Value value, const Region& region) {
  Sources sources(region);
  sources.add(value.node());
  return sources.remedy();
}

Remedy remedy_for_sizes(const Dims& sizes, const Region& region) {
  Sources sources(region);
  for (const Dim& size : sizes) sources.add(size);
  return sources.remedy();
}

}  // namespace kiln::frontend
