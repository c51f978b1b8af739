#include "compiler/padding/remove_padding.h"

#include <algorithm>
#include <limits>
#include <map>

#include "compiler/ir/structure.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/index.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/math.h"
#include "compiler/ops/reduce.h"
#include "compiler/padding/mask_probe.h"
#include "compiler/padding/packer.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

// A value is either tokens, which get a packed twin, or plain: computed as the model has it, like a
// mask, a table of positions or a pooled result. The padded tokens die once nothing reads them.

namespace kiln::padding {
namespace {

/// How far below a real key's a padded key's mask must lie, for the softmax to give it nothing.
constexpr double kHidingGap = 1000;

struct Tokens {
  Value packed;
  TokenLayout layout;
};

Value either(Value a, Value b) { return select(a, scalar_like(a, 1), b); }
Value is_zero(Value x) { return equal(x, scalar_like(x, 0)); }

class PaddingRemover {
 public:
  PaddingRemover(Value mask, const CompileGraph& compile)
      : graph_(mask.graph()), mask_(mask), packer_(mask), probe_(mask, compile) {}

  void add_input(Value input) {
    const TokenLayout layout{{packer_.batch() == 1 ? AxisPlace::kUnknown : 0}, {1}};
    set(input, {packer_.pack(input, layout), layout});
  }

  void visit(Node& node) {
    if (std::ranges::none_of(node.inputs(), [&](Value x) { return find(x); })) return;
    graph_.insert_before(node);
    if (node.op().as<Return>()) return unpack_inputs(node);
    if (node.op().as<Attention>()) return attend(node);
    if (node.output_count() > 0 &&
        (count_positions(node) || keep_packed(node) || read_masked(node) || pick(node))) {
      return;
    }
    refuse(node, "it may let padded positions reach real ones");
  }

 private:
  const Tokens* find(Value x) const {
    const auto found = x ? tokens_.find({&x.node(), x.index()}) : tokens_.end();
    return found == tokens_.end() ? nullptr : &found->second;
  }

  void set(Value x, const Tokens& tokens) { tokens_[{&x.node(), x.index()}] = tokens; }

  [[noreturn]] void refuse(const Node& node, std::string_view reason) const {
    fail("{}: {}, so the padding that '{}' marks cannot be skipped", node.origin().text(), reason,
         mask_.name());
  }

  Value unpacked(Value x) const {
    return packer_.unpack(find(x)->packed, packer_.shape_of(x), find(x)->layout);
  }

  void unpack_inputs(Node& node) {
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Value x = node.input(i);
      if (find(x)) graph_.replace_input(node, i, reshape(unpacked(x), x.shape()));
    }
  }

  Value real_in(Value x) const {
    return packer_.spread(packer_.real(), packer_.shape_of(x), find(x)->layout);
  }

  /// Nothing if the node combines those entries, or hides where they go.
  std::optional<AxisPlace> follow(const Node& node, int input, const AxisPlace& place,
                                  const Dim& count) {
    if (place.axis == AxisPlace::kUnknown) return place;
    const Dims from = packer_.shape_of(node.input(input));
    if (node.op().as<Reshape>()) {
      const AxisPlace found = reshaped(place, count, from, packer_.shape_of(node.output()));
      return found.axis == AxisPlace::kUnknown ? std::nullopt : std::optional(found);
    }
    const Fate fate = fate_of(node, input, place.axis, from[place.axis] == count);
    if (fate.kind != Fate::kMoved) return std::nullopt;
    const Dim size = packer_.shape_of(node.output())[fate.axis];
    if (size != from[place.axis] && !is_elementwise(node.op())) return std::nullopt;
    packer_.equate(size, from[place.axis]);
    return AxisPlace{fate.axis, place.step};
  }

  std::optional<TokenLayout> layout_of_result(const Node& node) {
    std::optional<TokenLayout> layout;
    for (int i = 0; i < std::ssize(node.inputs()); ++i) {
      const Tokens* given = find(node.input(i));
      if (!given) continue;
      const auto batch = follow(node, i, given->layout.batch, packer_.batch());
      const auto position = follow(node, i, given->layout.position, packer_.length());
      if (!batch || !position || (layout && *layout != TokenLayout{*batch, *position}))
        return std::nullopt;
      layout = {*batch, *position};
    }
    return layout;
  }

  /// For a node that treats each token on its own.
  bool keep_packed(const Node& node) {
    const std::optional<TokenLayout> layout = layout_of_result(node);
    if (!layout) return false;
    const Dims shape = packer_.shape_of(node.output());
    const Dims packed_shape = packer_.packed_shape(shape, *layout);
    Op op = node.op();
    Values inputs = node.inputs();
    for (Value& x : inputs) {
      if (const Tokens* tokens = find(x)) {
        x = tokens->packed;
      } else if (is_elementwise(op) || op.as<Concat>()) {
        x = packer_.pack_operand(x, shape, *layout);
      } else if (x && !op.as<Gather>() &&
                 x.rank() > (x.is_invariant() && !op.as<MatMul>() ? 4 : 2)) {
        return false;
      }
    }
    if (op.as<Reshape>()) op = Reshape{packed_shape};
    if (op.as<Expand>()) op = Expand{packed_shape};
    if (const auto* cut = node.op().as<Slice>()) op = Slice{cut->starts, cut->steps, packed_shape};
    const Values results = graph_.add_all(op, inputs);
    for (const Value output : node.outputs()) {
      const Value result = results[output.index()];
      if (result.name().empty()) result.set_name(output.name(), output.name_perm());
      set(output, {result, *layout});
    }
    return true;
  }

  /// Positions that are counted from the tokens, as RoBERTa's are, are the model's own.
  bool count_positions(const Node& node) {
    const auto* running = node.op().as<Cumulative>();
    if (!running || running->reverse || !is_integer(node.output().dtype())) return false;
    const TokenLayout& layout = find(node.input(0))->layout;
    if (running->axis != layout.position.axis || running->axis == layout.batch.axis) return false;
    set(node.output(), {packer_.pack(node.output(), layout), layout});
    return true;
  }

  /// The model's own value of these tokens, if the mask alone settles it at padded positions.
  Value masked_value(Value x) {
    if (const auto product = match_binary(x, BinaryFn::kMul)) {
      const Value factor = find(product->a) ? product->b : product->a;
      const bool is_zeroed = !find(factor) && probe_.holds(either(real_in(x), is_zero(factor)));
      return is_zeroed ? unpacked(x) : Value();
    }
    if (const auto choice = x.match<Select>(); choice && !find(choice->input(0))) {
      const bool fills_if_true = !find(choice->input(1));
      const Value fill = choice->input(fills_if_true ? 1 : 2);
      const Value is_filled = fills_if_true ? choice->input(0) : is_zero(choice->input(0));
      if (find(fill) || !probe_.holds(either(real_in(x), is_filled))) return {};
      return select(real_in(x), unpacked(x), fill);
    }
    const Node& node = x.node();
    const Value source =
        node.op().is_any<Reshape, Transpose, Cast>() ? masked_value(node.input(0)) : Value();
    return source ? graph_.add(node.op(), {source}) : Value();
  }

  /// For pooling, and convolutions along the sequence.
  bool read_masked(Node& node) {
    const auto* pooling = node.op().as<Reduce>();
    const Value x = node.input(0);
    if (!(pooling && pooling->fn != Reduce::Fn::kMean) && !node.op().as<Conv>()) return false;
    if (!find(x) || find(node.input(1))) return false;
    const TokenLayout layout = find(x)->layout;
    const int axis = layout.position.axis;
    if (!pooling && (axis < 2 || node.output().dim(axis) != x.dim(axis))) return false;
    const Value masked = masked_value(x);
    if (!masked) return false;
    graph_.replace_input(node, 0, reshape(masked, x.shape()));
    if (!pooling) {
      graph_.insert_before(*std::next(graph_.insertion_point()));
      set(node.output(), {packer_.pack(node.output(), layout), layout});
    }
    return true;
  }

  /// A classifier reads one position of each row. Only a run can tell that it is a real one.
  bool pick(Node& node) {
    const Value x = node.input(0);
    if (!node.op().is_any<Slice, Gather, GatherElements, GatherNd>() || find(node.input(1)))
      return false;
    const auto has_length = [&](const Dim& dim) {
      const std::optional<int> length = packer_.length().symbol_id();
      return length && std::ranges::count(dim.symbols(), *length) > 0;
    };
    if (std::ranges::any_of(node.output().shape(), has_length)) return false;

    const Value real = cast(packer_.real(), DType::kFloat32);
    const Value is_readable = either(packer_.real(), is_zero(sum(real, {1})));
    const Value spread = packer_.spread(is_readable, packer_.shape_of(x), find(x)->layout);
    Values inputs = node.inputs();
    inputs[0] = expand(spread, x.shape());
    const Value picked = cast(graph_.add(node.op(), inputs), DType::kFloat32);
    const Value least = reduce(Reduce::Fn::kMin, flatten(picked, 0, picked.rank()), {0});
    graph_.add_all(Guard{false, fmt::format("it reads a position that '{}' masks", mask_.name())},
                   {reshape(is_zero(least), {})});
    unpack_inputs(node);
    return true;
  }

  void require_hidden_padding(const Node& node) {
    const Attention& op = *node.op().as<Attention>();
    const Value mask = node.input(3);
    if (!mask || find(mask)) refuse(node, "its attention does not take its mask from that input");
    const bool has_token_queries = find(node.input(0)) != nullptr;
    const auto key = std::tuple(&mask.node(), has_token_queries, op.mask_hides, op.hidden_scale);
    if (!checked_masks_.insert(key).second) return;

    const Value zero = scalar(graph_, 0, DType::kFloat32);
    const Value never = scalar_like(zero, -std::numeric_limits<double>::infinity());
    const Value scores = masked_scores(op, zero, cast(mask, DType::kFloat32));
    const Value is_real_key = swap_axes(real_in(node.input(1)), 2, 3);
    const Value padded = reduce(Reduce::Fn::kMax, select(is_real_key, never, scores), {3});
    const Value real = reduce(Reduce::Fn::kMax, select(is_real_key, scores, never), {3});
    Value is_hidden = less_equal(padded, real - kHidingGap);
    if (has_token_queries) is_hidden = either(is_zero(real_in(node.input(0))), is_hidden);
    if (!probe_.holds(is_hidden)) refuse(node, "its attention's mask does not hide padded keys");
  }

  void attend(Node& node) {
    const Tokens* keys = find(node.input(1));
    const Tokens* queries = find(node.input(0));
    const Tokens* values = find(node.input(2));
    const Dims q = packer_.shape_of(node.input(0));
    // The heads may have been moved into the batch.
    const Dim folded = floor_div(q[0], packer_.batch());
    const TokenLayout layout{packer_.batch() == 1 ? AxisPlace{} : AxisPlace{0, folded}, {2}};
    const auto is_laid_out = [&](int input) {
      return find(node.input(input))->layout == layout &&
             packer_.shape_of(node.input(input))[2] == packer_.length();
    };
    if (!keys || !values || !is_laid_out(1) || !is_laid_out(2) || (queries && !is_laid_out(0)))
      refuse(node, "its attention is not among the tokens of each row");
    require_hidden_padding(node);
    if (!queries) return unpack_inputs(node);

    Attention op = *node.op().as<Attention>();
    if (op.causal && graph_.facts().resolve(op.causal_offset) != 0)
      refuse(node, "its causal attention has an offset");
    op.causal_offset = 0;
    const auto in_one_row = [](Value x) { return unsqueeze(flatten(x, 0, 2), {0}); };
    Value mask = node.input(3);
    if (folded != 1 && (mask.dim(0) != 1 || mask.dim(1) != 1)) {
      mask = reshape(expand(mask, {q[0], q[1], mask.dim(2), mask.dim(3)}),
                     {packer_.batch(), folded * q[1], mask.dim(2), mask.dim(3)});
    }
    const Value result = graph_.add(
        RaggedAttention{op}, {in_one_row(queries->packed), in_one_row(keys->packed),
                              in_one_row(values->packed), mask, packer_.slots(), packer_.places()});
    const Value packed =
        reshape(result, packer_.packed_shape(packer_.shape_of(node.output()), layout));
    set(node.output(), {packed, layout});
  }

  Graph& graph_;
  Value mask_;
  Packer packer_;
  MaskProbe probe_;
  std::map<std::pair<const Node*, int>, Tokens> tokens_;
  std::set<std::tuple<const Node*, bool, bool, float>> checked_masks_;
};

}  // namespace

void remove_padding(Graph& graph, const Values& masked, const CompileGraph& compile) {
  std::vector<Node*> nodes;
  for (Node& node : graph) {
    if (!node.op().as<Input>()) nodes.push_back(&node);
  }
  graph.insert_before(*nodes[0]);
  graph.set_origin({masked[0].name(), "padding mask"});
  PaddingRemover remover(masked[0], compile);
  for (const Value input : std::span(masked).subspan(1)) remover.add_input(input);
  for (Node* node : nodes) remover.visit(*node);
  graph.insert_at_end();
  remove_dead_code(graph);
}

}  // namespace kiln::padding
