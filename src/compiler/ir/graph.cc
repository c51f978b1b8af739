#include "compiler/ir/graph.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/base/hash.h"
#include "compiler/ir/structure.h"
#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

/// A hash of a few parts of a constant, if it is large enough to be worth sharing.
std::optional<size_t> sharing_key(const Tensor& tensor) {
  constexpr size_t kLeastBytes = 4096, kParts = 4, kPartBytes = 64;
  const size_t size = tensor.byte_size();
  if (size < kLeastBytes || tensor.is_view() || tensor.dtype() == DType::kString)
    return std::nullopt;
  size_t key = size;
  for (size_t i = 0; i < kParts; ++i) {
    const char* part = static_cast<const char*>(tensor.data()) + size / kParts * i;
    key = mix(key, std::hash<std::string_view>()({part, kPartBytes}));
  }
  return key;
}

Dims new_sizes_of(const Op& op) {
  for (const Attribute& attribute : op.attributes()) {
    if (const auto* sizes = std::get_if<UnbackedSymbols>(&attribute.value)) return sizes->symbols;
  }
  return {};
}

void check_limits(const Type& type) {
  if (type.rank() > kMaxRank) fail("rank {} is above the limit of {}", type.rank(), kMaxRank);
  if (!type.is_tensor()) return;
  Ints fixed;
  for (const Dim& dim : type.shape) fixed.push_back(dim.constant().value_or(1));
  checked_element_count(fixed);
}

bool is_invariant(const Node& node) {
  if (node.op().as<Constant>()) return true;
  const auto is_known = [](Value input) { return !input || input.is_invariant(); };
  const auto has_fixed_shape = [](Value output) {
    return output.type().is_tensor() && std::ranges::all_of(output.shape(), &Dim::is_constant);
  };
  if (node.inputs().empty() || !node.regions().empty() || node.op().has_effects() ||
      !std::ranges::all_of(node.inputs(), is_known)) {
    return false;
  }
  Attributes attributes = node.op().attributes();
  bool mentions_sizes = false;
  for_each_dim(attributes, [&](Dim& dim) { mentions_sizes |= !dim.is_constant(); });
  return !mentions_sizes && std::ranges::all_of(node.outputs(), has_fixed_shape);
}

}  // namespace

bool Op::can_overwrite(int input) const {
  return std::ranges::any_of(info_->in_place,
                             [&](int allowed) { return allowed == input || allowed == kAnyInput; });
}

Value Op::decomposed(const Values& inputs) const {
  Value result;
  info_->decompose(data_.get(), inputs, result);
  return result;
}

Graph& Value::graph() const { return node_->graph(); }

const Type& Value::type() const {
  Node::Result& result = node_->results_[index_];
  const SizeFacts& facts = graph().facts();
  if (result.facts_version != facts.version()) {
    for (Dim& dim : result.type.shape) dim = facts.resolve(dim);
    result.facts_version = facts.version();
  }
  return result.type;
}

const std::string& Value::name() const { return node_->results_[index_].name; }
const Ints& Value::name_perm() const { return node_->results_[index_].name_perm; }

void Value::set_name(std::string name, Ints perm) const {
  node_->results_[index_].name = std::move(name);
  node_->results_[index_].name_perm = std::move(perm);
}

const std::vector<Value::Use>& Value::uses() const { return node_->results_[index_].uses; }

const Tensor* Value::constant() const {
  const auto constant = match<Constant>();
  return constant ? &constant->op.tensor : nullptr;
}

bool Value::is_invariant() const { return node_->is_invariant_; }

std::string Origin::text() const { return fmt::format("node '{}' ({})", name, op_type); }

Node::Node(Graph& graph, Op op, Regions regions)
    : graph_(&graph),
      op_(std::move(op)),
      origin_(graph.origin()),
      regions_(std::move(regions)),
      new_sizes_(new_sizes_of(op_)) {}

Node::~Node() = default;

Values Node::outputs() const {
  Values values;
  for (int i = 0; i < output_count(); ++i) values.push_back(output(i));
  return values;
}

bool Node::has_effects() const {
  return op_.has_effects() || std::ranges::any_of(regions_, [](const auto& region) {
           return std::ranges::any_of(std::as_const(*region), &Node::has_effects);
         });
}

bool Node::is_used() const {
  return std::ranges::any_of(results_, [](const Result& result) { return !result.uses.empty(); });
}

Graph::Graph(ConstantFolder folder) : folder_(folder) {
  insertion_point_ = append(Return{}, {}, {}, nodes_.end()).position_;
}

Graph::Graph(ConstantFolder folder, const SizeFacts& outer)
    : folder_(folder), facts_(outer.for_region()) {
  insertion_point_ = append(Return{}, {}, {}, nodes_.end()).position_;
}

Graph::~Graph() = default;

std::unique_ptr<Graph> Graph::new_region() {
  std::unique_ptr<Graph> region(new Graph(folder_, facts_));
  region->origin_ = origin_;
  return region;
}

Node& Graph::append(Op op, Values inputs, Regions regions, Position before) {
  for (const Value input : inputs) KILN_ASSERT(!input || &input.graph() == this);
  const auto position = nodes_.emplace(before, *this, std::move(op), std::move(regions));
  Node& node = *position;
  node.position_ = position;
  link(node, std::move(inputs));
  try {
    TypeRules rules(node);
    for (Type& type : node.op().result_types(rules)) {
      check_limits(type);
      node.results_.push_back({.type = std::move(type), .facts_version = -1});
    }
  } catch (...) {
    erase(node);
    throw;
  }
  node.is_invariant_ = is_invariant(node);
  return node;
}

void Graph::link(Node& node, Values inputs) {
  node.inputs_ = std::move(inputs);
  node.use_positions_.assign(node.inputs_.size(), -1);
  for (int i = 0; i < std::ssize(node.inputs_); ++i) {
    const Value input = node.inputs_[i];
    if (!input) continue;
    auto& uses = input.node().results_[input.index()].uses;
    node.use_positions_[i] = static_cast<int>(uses.size());
    uses.push_back({&node, i});
  }
}

void Graph::unlink(Node& node) {
  for (int i = 0; i < std::ssize(node.inputs_); ++i) {
    const Value input = node.inputs_[i];
    if (!input) continue;
    auto& uses = input.node().results_[input.index()].uses;
    const int position = node.use_positions_[i];
    uses[position] = uses.back();
    uses[position].user->use_positions_[uses[position].input] = position;
    uses.pop_back();
  }
  node.inputs_.clear();
}

Value Graph::add_input(Type type, std::string name, UnbackedSymbols new_sizes) {
  const auto before = inputs_.empty() ? nodes_.begin() : std::next(inputs_.back().node().position_);
  const Value input = append(Input{std::move(type), std::move(new_sizes)}, {}, {}, before).output();
  input.set_name(std::move(name));
  return inputs_.emplace_back(input);
}

Value Graph::add_invariant_input(Type type, std::string name) {
  const Value input = add_input(std::move(type), std::move(name));
  input.node().is_invariant_ = true;
  return input;
}

void Graph::remove_input(Value input) {
  std::erase(inputs_, input);
  erase(input.node());
}

Value Graph::add_constant(Tensor tensor) {
  return append(Constant{std::move(tensor)}, {}, {}, insertion_point_).output();
}

Value Graph::add_shared_constant(Tensor tensor) {
  const std::optional<size_t> key = sharing_key(tensor);
  if (!key) return add_constant(std::move(tensor));
  const Node*& latest = shared_constants_[*key];
  const auto share = [&](const Tensor& known) {
    if (known.dtype() == tensor.dtype() && known.shape() == tensor.shape() &&
        known.data() != tensor.data() &&
        std::memcmp(known.data(), tensor.data(), tensor.byte_size()) == 0) {
      tensor = known;
    }
  };
  if (latest) share(*latest->output().constant());
  for (auto [foreign, end] = foreign_constants_.equal_range(*key); foreign != end; ++foreign)
    share(foreign->second);
  const Value constant = add_constant(std::move(tensor));
  latest = &constant.node();
  return constant;
}

void Graph::share_constants(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (const std::optional<size_t> key = sharing_key(tensor))
      foreign_constants_.emplace(*key, tensor);
  }
}

void Graph::replace_input(Node& user, int index, Value to) {
  Values inputs = user.inputs();
  inputs.at(index) = to;
  unlink(user);
  link(user, std::move(inputs));
}

Values Graph::add_all(Op op, Values inputs, Regions regions) {
  for (const auto& region : regions) region->is_region_ = true;
  Node& node = append(std::move(op), std::move(inputs), std::move(regions), insertion_point_);
  Values folded = folder_ ? folder_(node) : Values();
  if (folded.empty()) return node.outputs();
  erase(node);
  return folded;
}

void Graph::set_outputs(Values outputs) {
  for (const Value output : outputs) KILN_ASSERT(output && &output.graph() == this);
  unlink(nodes_.back());
  link(nodes_.back(), std::move(outputs));
}

void Graph::insert_before(Node& node) {
  insertion_point_ = node.position_;
  origin_ = node.origin();
}

void Graph::insert_at_end() { insertion_point_ = nodes_.back().position_; }

void Graph::replace_uses(Value from, Value to) {
  if (from == to) return;
  if (to.name().empty()) to.set_name(from.name(), from.name_perm());
  auto& uses = to.node().results_[to.index()].uses;
  for (const Value::Use use : std::exchange(from.node().results_[from.index()].uses, {})) {
    use.user->inputs_[use.input] = to;
    use.user->use_positions_[use.input] = static_cast<int>(uses.size());
    uses.push_back(use);
  }
}

void Graph::erase(Node& node) {
  KILN_ASSERT(!node.is_used());
  if (insertion_point_ == node.position_) ++insertion_point_;
  if (const auto* constant = node.op().as<Constant>()) {
    const auto entry = shared_constants_.find(sharing_key(constant->tensor).value_or(0));
    if (entry != shared_constants_.end() && entry->second == &node) shared_constants_.erase(entry);
  }
  unlink(node);
  nodes_.erase(node.position_);
}

Dim Graph::new_size(std::string_view meaning, Range range) {
  return facts_.new_symbol(fmt::format("n{}", facts_.symbol_count()),
                           fmt::format("{} of {}", meaning, origin_.text()), range);
}

void Graph::require(Relation relation, const Dim& a, const Dim& b, std::string_view what,
                    Assumption assumption) {
  const auto subject = [&] { return fmt::format("{}: {}", origin_.text(), what); };
  if (!facts_.require(relation, a, b, subject, assumption)) {
    throw Error(violation_text(relation, what, facts_.resolve(a).text(), facts_.resolve(b).text()));
  }
}

Dims Graph::broadcast(const Dims& a, const Dims& b) {
  const auto subject = [&] { return origin_.text() + ": the sizes"; };
  Dims shape(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : Dim(1);
    const Dim y = back <= b.size() ? b[b.size() - back] : Dim(1);
    facts_.equate_namesakes(facts_.resolve(x), facts_.resolve(y), subject);
    if (!facts_.require(Relation::kBroadcastsWith, x, y, subject)) {
      fail("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    }
    shape[shape.size() - back] = kiln::broadcast(facts_.resolve(x), facts_.resolve(y));
  }
  return shape;
}

}  // namespace kiln
