#include "compiler/partition/cost_model.h"

#include <algorithm>

#include "common/op_defs/elementwise.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/shape.h"
#include "compiler/ir/structure.h"

namespace kiln::partition {
namespace {

/// No tensor counts as more, so that sums cannot overflow.
constexpr double kMostCountedBytes = 0x1p46;
constexpr size_t kMostListed = 20;

bool only_moves(const Op& op) { return op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>(); }

/// Whether it can finish in the registers of the node before it.
bool is_epilogue(const Op& op) {
  return op.as<Unary>() || op.as<Binary>() || op.as<Cast>() || op.as<Quantize>();
}

void sort_distinct(std::vector<int>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

class CostModelBuilder {
 public:
  CostModelBuilder(const Dependencies& dependencies, const std::vector<Target>& targets)
      : dependencies_(dependencies),
        targets_(targets),
        facts_(dependencies.nodes().size()),
        tensors_(dependencies.nodes().size()) {
    for (const Target& target : targets) add_device(target);
  }

  CostModel run(const Values& weights, Grain grain) {
    for (const Node* node : dependencies_.nodes()) {
      if (is_placed(*node)) judge(*node);
    }
    if (!unsupported_.empty()) fail("no device can run these nodes:{}", unsupported_);
    for (const Node* node : dependencies_.nodes()) {
      if (grain == Grain::kFusions && is_placed(*node)) absorb_producers(*node);
    }
    for (const Value weight : weights) {
      tensors_[position(weight.node())] = {{add_tensor(bytes(weight), true)}};
    }
    for (const Node* node : dependencies_.nodes()) {
      if (!is_placed(*node)) {
        add_tensors(*node);
      } else if (!facts(*node).is_absorbed) {
        add_unit(members_of(*node));
      }
    }
    return std::move(costs_);
  }

 private:
  struct Facts {
    /// By kind of device.
    std::vector<bool> support;
    /// The nodes that it keeps with it, each of which only it reads.
    std::vector<const Node*> absorbed;
    bool is_absorbed = false;
    bool is_free = false;
  };

  int position(const Node& node) const { return dependencies_.position(node); }
  Facts& facts(const Node& node) { return facts_[position(node)]; }

  /// Whether it is an input or floats, and so has no place of its own.
  bool is_loose(const Node& node) const {
    return node.op().as<Input>() || dependencies_.is_rematerialized(node);
  }

  bool is_placed(const Node& node) const {
    if (!node.op().as<Return>()) return !is_loose(node);
    return std::ranges::any_of(node.inputs(), [&](Value each) { return is_loose(each.node()); });
  }

  void add_device(const Target& target) {
    const auto index_of = [&](const auto& list, const auto& matches) {
      return static_cast<int>(std::ranges::find_if(list, matches) - list.begin());
    };
    const int kind = index_of(kinds_, [&](const Target* each) { return each->is_like(target); });
    if (kind == std::ssize(kinds_)) kinds_.push_back(&target);
    costs_.problem.devices.push_back(
        {target.spec.name, kind, target.roofline.perf.memory,
         target.spec.input_limit > 0 ? target.spec.input_limit : kUnlimited,
         target.roofline.perf.link_bandwidth, index_of(targets_, [&](const Target& each) {
           return each.shares_executables_with(target);
         })});
  }

  void judge(const Node& node) {
    const auto needs_host = [&](Value value) {
      return is_loose(value.node()) &&
             (!value.type().is_tensor() || value.dtype() == DType::kString);
    };
    const bool is_for_host =
        node.op().as<Return>() && std::ranges::any_of(node.inputs(), needs_host);
    std::string reasons;
    for (const Target* kind : kinds_) {
      std::optional<std::string> why = kind->refusal(node);
      if (is_for_host && !kind->spec.is_host) why = "it holds only tensors of numbers";
      facts(node).support.push_back(!why);
      if (why) reasons += fmt::format("; on '{}', {}", kind->spec.name, *why);
    }
    if (std::ranges::count(facts(node).support, true) > 0) return;
    if (++unsupported_count_ <= kMostListed) {
      unsupported_ += fmt::format("\n  {}:{}", node.origin().text(), reasons.substr(1));
    } else if (unsupported_count_ == kMostListed + 1) {
      unsupported_ += "\n  and more";
    }
  }

  bool absorb(const Node& node, Value input) {
    if (!input || input.uses().size() != 1) return false;
    const Node& producer = input.node();
    if (is_loose(producer) || producer.output_count() != 1 || !producer.new_sizes().empty() ||
        producer.has_effects() || facts(producer).support != facts(node).support) {
      return false;
    }
    facts(node).absorbed.push_back(&producer);
    return facts(producer).is_absorbed = true;
  }

  void absorb_producers(const Node& node) {
    const Op& op = node.op();
    if (op.as<Attention>()) {
      for (int i = 0; i < 3; ++i) absorb(node, node.input(i));
    } else if (is_epilogue(op) || only_moves(op)) {
      const auto is_computed = [&](Value input) { return input && !is_loose(input.node()); };
      const bool is_join = std::ranges::count_if(node.inputs(), is_computed) > 1;
      // Just one, or a residual would tie two whole branches together.
      for (const Value input : node.inputs()) {
        if (is_join && input && looked_up_table(input.node())) continue;
        const bool is_whole = input && input.type().size() == node.output().type().size();
        if ((is_whole || only_moves(op)) && absorb(node, input)) {
          facts(node).is_free = is_epilogue(op);
          break;
        }
      }
    } else if (op.as<Reduce>() && looked_up_table(node.input(0).node())) {
      absorb(node, node.input(0));
    } else if (looked_up_table(node)) {
      for (const Value input : node.inputs()) {
        if (input && is_integer(input.dtype())) absorb(node, input);
      }
    }
  }

  std::vector<const Node*> members_of(const Node& last) {
    std::vector<const Node*> members = {&last};
    for (size_t i = 0; i < members.size(); ++i) {
      const std::vector<const Node*>& more = facts(*members[i]).absorbed;
      members.insert(members.end(), more.begin(), more.end());
    }
    std::ranges::sort(members, {}, [&](const Node* node) { return position(*node); });
    return members;
  }

  int64_t bytes(Value value) const {
    return static_cast<int64_t>(
        std::clamp(kinds_[0]->roofline.bytes(value), 1.0, kMostCountedBytes));
  }

  int add_tensor(int64_t size, bool is_weight) {
    costs_.problem.tensors.push_back({size, is_weight});
    return static_cast<int>(costs_.problem.tensors.size()) - 1;
  }

  /// The tensors behind the node's inputs and sizes, with the constants in its regions.
  std::vector<int> tensors_read(const Node& node) {
    std::vector<int> read;
    const bool is_return = node.op().as<Return>() != nullptr;
    for (const Value input : node.inputs()) {
      if (!input || tensors_[position(input.node())].empty()) continue;
      if (is_return && !is_loose(input.node())) continue;
      const std::vector<int>& behind = tensors_[position(input.node())][input.index()];
      read.insert(read.end(), behind.begin(), behind.end());
    }
    for (const int id : dependencies_.sizes_needed(node)) {
      if (dependencies_.is_unbacked(id) && !is_return) read.push_back(size_tensors_.at(id));
    }
    if (!node.regions().empty()) read.push_back(add_tensor(constants_within(node), true));
    sort_distinct(read);
    return read;
  }

  int64_t constants_within(const Node& node) const {
    int64_t total = node.op().as<Constant>() ? bytes(node.output()) : 0;
    for (const auto& region : node.regions()) {
      for (const Node& inner : *region) total += constants_within(inner);
    }
    return total;
  }

  /// A value that floats stands for what it is computed from, unless it is a weight in itself.
  void add_tensors(const Node& node) {
    std::vector<std::vector<int>>& own = tensors_[position(node)];
    if (!own.empty() || node.op().as<Return>()) return;
    const std::vector<int> read = node.op().as<Input>() ? std::vector<int>() : tensors_read(node);
    for (const Value output : node.outputs()) {
      const bool widens =
          node.op().as<Dequantize>() || node.op().as<Cast>() || node.op().as<Expand>();
      const auto is_weight = [&](int tensor) { return costs_.problem.tensors[tensor].is_weight; };
      if (node.op().as<Input>()) {
        own.push_back({add_tensor(bytes(output), false)});
      } else if (output.is_invariant() && !widens && std::ranges::all_of(read, is_weight)) {
        own.push_back({add_tensor(bytes(output), true)});
      } else {
        own.push_back(read);
      }
    }
  }

  void add_unit(const std::vector<const Node*>& members) {
    Problem::Node unit{.work = std::vector<std::array<Work, 2>>(kinds_.size())};
    const Node* named = members[0];
    Value heaviest;
    for (const Node* member : members) {
      const std::vector<int> read = tensors_read(*member);
      unit.inputs.insert(unit.inputs.end(), read.begin(), read.end());
      for (const Value input : member->inputs()) {
        if (!input || !input.is_invariant() || (heaviest && bytes(input) <= bytes(heaviest)))
          continue;
        heaviest = input;
        named = member;
      }
      add_work(*member, unit);
    }
    sort_distinct(unit.inputs);

    unit.name = named->op().as<Return>() ? "the model's output" : named->origin().text();
    if (heaviest && heaviest == looked_up_table(*named)) {
      if (!heaviest.name().empty()) unit.name += fmt::format(" with table '{}'", heaviest.name());
      const std::vector<int>& behind = tensors_[position(heaviest.node())][heaviest.index()];
      if (!behind.empty() && costs_.problem.tensors[behind[0]].is_weight) unit.table = behind[0];
    }
    const Node& last = *members.back();
    for (const Value output : last.outputs()) {
      tensors_[position(last)].push_back(
          {unit.outputs.emplace_back(add_tensor(bytes(output), false))});
      costs_.problem.tensors.back().is_model_output = std::ranges::any_of(
          output.uses(), [](const Value::Use& use) { return use.user->op().as<Return>(); });
    }
    for (const Dim& size : last.new_sizes()) {
      size_tensors_[*size.symbol_id()] = unit.outputs.emplace_back(add_tensor(0, false));
    }
    costs_.problem.add(std::move(unit));
    costs_.members.push_back(members);
  }

  void add_work(const Node& node, Problem::Node& unit) {
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      for (const Form form : {kFast, kSmall}) {
        Work work{facts(node).support[kind]};
        if (work.is_supported && !facts(node).is_free && !node.op().as<Return>()) {
          work += cost_within(node, *kinds_[kind], form);
        }
        unit.work[kind][form] += work;
      }
    }
  }

  /// Each region counts once, since only a run can tell how often it runs.
  static Work cost_within(const Node& node, const Target& target, Form form) {
    const NodeCost cost = target.backends[form]->cost(node, target.roofline);
    Work work{true, cost.seconds, cost.packing, cost.scratch};
    for (const auto& region : node.regions()) {
      for (const Node& inner : *region) {
        if (inner.output_count() > 0 && !inner.inputs().empty())
          work += cost_within(inner, target, form);
      }
    }
    return work;
  }

  const Dependencies& dependencies_;
  const std::vector<Target>& targets_;
  /// The first target of each kind.
  std::vector<const Target*> kinds_;
  /// By position.
  std::vector<Facts> facts_;
  /// By position and result: the problem's tensors that reading it needs.
  std::vector<std::vector<std::vector<int>>> tensors_;
  /// By symbol.
  std::map<int, int> size_tensors_;
  std::string unsupported_;
  size_t unsupported_count_ = 0;
  CostModel costs_;
};

}  // namespace

CostModel build_cost_model(const Dependencies& dependencies, const std::vector<Target>& targets,
                           const Values& weights, Grain grain) {
  return CostModelBuilder(dependencies, targets).run(weights, grain);
}

}  // namespace kiln::partition
