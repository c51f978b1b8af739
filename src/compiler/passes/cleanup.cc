#include "compiler/passes/cleanup.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/structure.h"
#include "compiler/ir/verifier.h"

namespace kiln {
namespace {

using SymbolSet = std::unordered_set<int>;

void note_required_symbols(const Graph& graph, SymbolSet& live) {
  for (const Requirement& requirement : graph.facts().requirements()) {
    for (const int id : requirement.a.symbols()) live.insert(id);
    for (const int id : requirement.b.symbols()) live.insert(id);
  }
}

void note_symbols(const Node& node, SymbolSet& live) {
  for (const int id : symbols_of(node)) live.insert(id);
  for (const auto& region : node.regions()) {
    note_required_symbols(*region, live);
    for (const Node& inner : *region) note_symbols(inner, live);
  }
}

/// The bytes of all that decides a node's results.
class NodeSignature {
 public:
  void add(std::string_view text) {
    add(text.size());
    bytes_ += text;
  }
  template <class T>
    requires std::is_scalar_v<T>
  void add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }
  void add(const Dim& dim) {
    add(dim.offset());
    add(dim.terms().size());
    for (const Dim::Term& term : dim.terms()) {
      add(term.coefficient);
      add(term.factors.size());
      for (const auto& atom : term.factors) add(reinterpret_cast<uintptr_t>(atom.get()));
    }
    // An atom's address identifies it only while it lives.
    if (!dim.is_constant()) held_.push_back(dim);
  }
  void add(const UnbackedSymbols& sizes) { add(sizes.symbols); }
  template <class T>
  void add(const std::vector<T>& values) {
    add(values.size());
    for (const T& value : values) add(value);
  }

  std::string take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
  Dims held_;
};

void describe(const Tensor& tensor, NodeSignature& signature) {
  constexpr size_t kMaxComparedBytes = 4096;
  signature.add(tensor.dtype());
  signature.add(tensor.shape());
  const bool by_content =
      tensor.byte_size() <= kMaxComparedBytes && tensor.dtype() != DType::kString;
  if (by_content) {
    signature.add(std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size()));
  } else {
    signature.add(reinterpret_cast<uintptr_t>(tensor.data()));
  }
}

void describe(const Node& node, NodeSignature& signature) {
  signature.add(node.op().name());
  if (const auto* constant = node.op().as<Constant>()) return describe(constant->tensor, signature);
  signature.add(node.inputs().size());
  for (const Value input : node.inputs()) {
    signature.add(input ? reinterpret_cast<uintptr_t>(&input.node()) : 0);
    signature.add(input.index());
  }
  Attributes attributes = node.op().attributes();
  for_each_dim(attributes, [&](Dim& dim) { dim = node.graph().facts().resolve(dim); });
  for (const Attribute& attribute : attributes) {
    std::visit([&](const auto& value) { signature.add(value); }, attribute.value);
  }
}

}  // namespace

void remove_dead_code(Graph& graph) {
  SymbolSet live;
  note_required_symbols(graph, live);
  const auto is_live = [&](const Dim& symbol) { return live.contains(symbol.symbols().at(0)); };
  for (auto after = graph.end(); after != graph.begin();) {
    Node& node = *std::prev(after);
    if (node.is_used() || node.op().as<Input>() || node.op().as<Return>() || node.has_effects() ||
        std::ranges::any_of(node.new_sizes(), is_live)) {
      note_symbols(node, live);
      --after;
    } else {
      graph.erase(node);
    }
  }
}

void merge_common_subexpressions(Graph& graph) {
  std::unordered_map<std::string, Node*> seen;
  NodeSignature signature;
  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    if (node.output_count() == 0 || node.op().as<Input>() || node.op().has_effects() ||
        !node.regions().empty()) {
      continue;
    }
    describe(node, signature);
    const auto [first, is_new] = seen.try_emplace(signature.take(), &node);
    if (is_new) continue;
    for (const Value output : node.outputs()) {
      graph.replace_uses(output, first->second->output(output.index()));
    }
    graph.erase(node);
  }
}

}  // namespace kiln
