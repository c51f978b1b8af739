#include "compiler/partition/extract.h"

#include <algorithm>
#include <set>

#include "compiler/ir/clone.h"
#include "compiler/ir/structure.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/signed_sizes.h"
#include "compiler/partition/problem.h"
#include "compiler/passes/fold.h"

namespace kiln::partition {
namespace {

/// A node's position and one of its results, or for a size, `kNone` and its symbol.
using Key = std::pair<int, int>;

Key size_key(int symbol) { return {kNone, symbol}; }

/// What one part holds, takes and gives.
struct Border {
  /// Positions, with those of the model's inputs and of what floats.
  std::set<int> nodes;
  std::set<Key> imports;
  std::vector<Key> exports;
  bool binds_input_sizes = false;
};

/// Copies nodes into graphs that have a table of symbols of their own. The symbols keep their ids,
/// since ops mention them.
class Copier {
 public:
  explicit Copier(const SizeFacts& original) : original_(original), blank_(fold_small) {
    std::set<int> namesakes;
    for (int id = 0; id < original.symbol_count(); ++id) {
      if (original.symbol(id).namesake != id) namesakes.insert({id, original.symbol(id).namesake});
    }
    for (int id = 0; id < original.symbol_count(); ++id) {
      const SizeFacts::Symbol& symbol = original.symbol(id);
      blank_.facts().new_symbol(symbol.dim.text(), symbol.meaning, symbol.dim.range(),
                                namesakes.contains(id));
    }
  }

  /// From now on, this signed symbol is known only by its parts.
  void take_apart(int id) { taken_apart_.push_back(id); }

  /// An empty graph that knows what `source` does, and requires what `is_kept` says.
  std::unique_ptr<Graph> start(const Graph& source, FunctionRef<bool(const Requirement&)> is_kept) {
    std::unique_ptr<Graph> graph = blank_.new_region();
    SizeFacts& facts = graph->facts();
    for (const int id : taken_apart_) {
      if (source.facts().resolve(symbol(id)) != symbol(id)) continue;
      const Dims parts = signed_parts(facts, id);
      facts.learn_equal(symbol(id), parts[0] - parts[1]);
    }
    for (const Requirement& each : source.facts().requirements()) {
      if (!is_kept(each)) continue;
      const auto subject = [&] { return each.subject; };
      if (!facts.require(each.relation, each.a, each.b, subject, each.assumption)) {
        throw Error(violation_text(each.relation, each.subject, each.a.text(), each.b.text()));
      }
    }
    for (int id = 0; id < original_.symbol_count(); ++id) {
      const Dim resolved = source.facts().resolve(symbol(id));
      if (resolved != symbol(id)) facts.learn_equal(symbol(id), resolved);
    }
    return graph;
  }

  Values copy(const Node& node, Graph& graph, Values inputs) {
    if (node.regions().empty()) return clone_node(node, graph, std::move(inputs));
    Regions regions;
    for (const auto& region : node.regions()) regions.push_back(copy(*region));
    graph.set_origin(node.origin());
    const Values results = graph.add_all(node.op(), std::move(inputs), std::move(regions));
    for (const Value output : node.outputs()) results[output.index()].set_name(output.name());
    return results;
  }

 private:
  const Dim& symbol(int id) const { return original_.symbol(id).dim; }

  std::unique_ptr<Graph> copy(const Graph& region) {
    std::unique_ptr<Graph> graph = start(region, [](const Requirement&) { return true; });
    std::map<const Node*, Values> copies;
    for (const Node& node : region) {
      Values inputs = node.inputs();
      for (Value& each : inputs) each = each ? copies.at(&each.node())[each.index()] : each;
      if (node.op().as<Return>()) {
        graph->set_outputs(std::move(inputs));
      } else {
        copies[&node] = copy(node, *graph, std::move(inputs));
      }
    }
    return graph;
  }

  const SizeFacts& original_;
  Graph blank_;
  std::vector<int> taken_apart_;
};

/// An input with sizes of its own, which must equal those that `value` is known to have.
Value import_value(Graph& graph, Value value) {
  Type type = value.type();
  UnbackedSymbols sizes;
  const std::string tensor = value.name().empty() ? "a result of " + value.node().origin().text()
                                                  : "'" + value.name() + "'";
  for (int axis = 0; type.is_tensor() && axis < type.rank(); ++axis) {
    if (type.shape[axis].is_constant()) continue;
    type.shape[axis] = sizes.symbols.emplace_back(graph.facts().new_symbol(
        type.shape[axis].text(), fmt::format("axis {} of {}", axis, tensor), {}));
    graph.facts().require(Relation::kEqual, type.shape[axis], value.dim(axis), [&] {
      return fmt::format("the given and the expected size of {}", tensor);
    });
  }
  const Value input = graph.add_input(std::move(type), {}, std::move(sizes));
  input.set_name(value.name(), value.name_perm());
  return input;
}

void import_size(Graph& graph, int id) {
  const SizeFacts& facts = graph.facts();
  const Dims symbols = is_signed(facts, id) ? signed_parts(facts, id) : Dims{facts.symbol(id).dim};
  Dims shape = {0};
  shape.insert(shape.end(), symbols.begin(), symbols.end());
  graph.add_input({DType::kFloat32, shape}, "size " + facts.symbol(id).dim.text(), {symbols});
}

Value export_size(Graph& graph, const Node& binder, int id) {
  const Dim size = graph.facts().symbol(id).dim;
  graph.set_origin(binder.origin());
  const Value carrier =
      expand(scalar(graph, 0, DType::kFloat32),
             is_signed(graph.facts(), id) ? Dims{0, max(size, 0), max(-size, 0)} : Dims{0, size});
  carrier.set_name("size " + size.text());
  return carrier;
}

class Extractor {
 public:
  Extractor(const Dependencies& dependencies, const std::vector<std::vector<const Node*>>& parts)
      : dependencies_(dependencies),
        owners_(dependencies.nodes().size(), kNone),
        borders_(parts.size()) {
    for (size_t part = 0; part < parts.size(); ++part) {
      for (const Node* node : parts[part]) owners_[position(*node)] = static_cast<int>(part);
    }
    for (const Value input : dependencies.graph().inputs()) numbers_[key(input)] = value_count_++;
    for (size_t part = 0; part < parts.size(); ++part) {
      for (const Node* node : parts[part]) include(*node, static_cast<int>(part));
    }
  }

  Pieces run(const Values& kept_inputs) {
    for (const Value input : kept_inputs) borders_[0].nodes.insert(position(input.node()));
    borders_[0].binds_input_sizes = true;
    for (Border& border : borders_) {
      for (const Value input : dependencies_.graph().inputs()) {
        const bool is_dynamic = !input.node().new_sizes().empty();
        if (is_dynamic && border.nodes.contains(position(input.node()))) {
          border.binds_input_sizes = true;
        }
      }
      for (const Key& wanted : border.imports) request(wanted, producer_of(wanted));
    }
    const Values& outputs = dependencies_.graph().outputs();
    for (const Value output : outputs) request(key(output), giver_of(output));

    Pieces result;
    for (int part = 0; part < std::ssize(borders_); ++part) result.pieces.push_back(build(part));
    for (const Value output : outputs) {
      result.outputs.push_back(exported_.at({giver_of(output), key(output)}));
    }
    return result;
  }

 private:
  int position(const Node& node) const { return dependencies_.position(node); }
  Key key(Value value) const { return {position(value.node()), value.index()}; }
  int owner(const Node& node) const { return owners_[position(node)]; }

  int producer_of(const Key& wanted) const {
    return wanted.first == kNone ? owner(dependencies_.binder(wanted.second))
                                 : owners_[wanted.first];
  }
  int giver_of(Value output) const {
    return owner(output.node()) == kNone ? owners_.back() : owner(output.node());
  }

  void request(const Key& wanted, int part) {
    if (exported_.emplace(std::pair(part, wanted), kNone).second) {
      borders_[part].exports.push_back(wanted);
    }
  }

  /// Adds the node to the part, with whatever floats that it reads.
  void include(const Node& first, int part) {
    Border& border = borders_[part];
    for (std::vector<const Node*> pending = {&first}; !pending.empty();) {
      const Node& node = *pending.back();
      pending.pop_back();
      const bool is_return = node.op().as<Return>() != nullptr;
      if (!is_return && !border.nodes.insert(position(node)).second) continue;
      for (const Value input : node.inputs()) {
        if (!input || owner(input.node()) == part) continue;
        if (owner(input.node()) == kNone) {
          pending.push_back(&input.node());
        } else if (!is_return) {
          border.imports.insert(key(input));
        }
      }
      if (is_return) continue;
      for (const int id : dependencies_.sizes_needed(node)) {
        if (!dependencies_.is_unbacked(id)) {
          border.binds_input_sizes = true;
        } else if (owner(dependencies_.binder(id)) != part) {
          border.imports.insert(size_key(id));
        }
      }
    }
  }

  Piece build(int part) {
    Border& border = borders_[part];
    const Graph& whole = dependencies_.graph();
    Copier copier(whole.facts());
    for (const auto& [at, id] : border.imports) {
      if (at == kNone && is_signed(whole.facts(), id)) copier.take_apart(id);
    }
    Piece piece{copier.start(whole, [&](const Requirement& each) {
      const Node* checker = dependencies_.checker(each);
      return checker ? owner(*checker) == part : border.binds_input_sizes;
    })};
    Graph& graph = *piece.graph;

    std::map<Key, Value> copies;
    for (const Value input : whole.inputs()) {
      const bool is_for_shape = border.binds_input_sizes && !input.node().new_sizes().empty();
      if (!is_for_shape && !border.nodes.contains(position(input.node()))) continue;
      copies[key(input)] = copier.copy(input.node(), graph, {})[0];
      piece.inputs.push_back(numbers_.at(key(input)));
    }
    for (const Key& wanted : border.imports) {
      if (wanted.first == kNone) {
        import_size(graph, wanted.second);
      } else {
        copies[wanted] =
            import_value(graph, dependencies_.nodes()[wanted.first]->output(wanted.second));
      }
      piece.inputs.push_back(exported_.at({producer_of(wanted), wanted}));
    }
    for (const int at : border.nodes) {
      const Node& node = *dependencies_.nodes()[at];
      if (node.op().as<Input>()) continue;
      Values inputs;
      for (const Value input : node.inputs())
        inputs.push_back(input ? copies.at(key(input)) : input);
      const Values results = copier.copy(node, graph, std::move(inputs));
      for (int i = 0; i < std::ssize(results); ++i) copies[{at, i}] = results[i];
    }

    Values outputs;
    for (const Key& given : border.exports) {
      outputs.push_back(given.first == kNone
                            ? export_size(graph, dependencies_.binder(given.second), given.second)
                            : copies.at(given));
      exported_[{part, given}] = value_count_++;
    }
    graph.set_outputs(std::move(outputs));
    return piece;
  }

  const Dependencies& dependencies_;
  /// By position: a part, or `kNone`.
  std::vector<int> owners_;
  std::vector<Border> borders_;
  /// The numbers of the model's values: of its inputs, and of what each part gives.
  std::map<Key, int> numbers_;
  std::map<std::pair<int, Key>, int> exported_;
  int value_count_ = 0;
};

}  // namespace

Pieces extract(const Dependencies& dependencies, const std::vector<std::vector<const Node*>>& parts,
               const Values& kept_inputs) {
  return Extractor(dependencies, parts).run(kept_inputs);
}

}  // namespace kiln::partition
