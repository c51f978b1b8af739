#include "compiler/generation/step.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "common/base/interrupt.h"
#include "common/op_defs/reduce.h"
#include "compiler/generation/find_cache.h"
#include "compiler/generation/wanted_rows.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln::generation {
namespace {

/// A table takes one run for each position, and each run may be as long as its past.
constexpr int64_t kMostTabulatedPositions = 8192;

class StepBuilder {
 public:
  StepBuilder(Graph& graph, StepInputs& inputs, const CompileGraph& compile, Decoder& decoder)
      : graph_(graph), inputs_(inputs), compile_(compile), decoder_(decoder) {}

  /// Reads each mask's rule from the last position, and checks it at others.
  void attend_in_place() {
    const std::vector<CacheReader> readers = find_cache_readers(graph_, inputs_);
    const Dependences dependences(graph_, inputs_);
    Values probed = side_values(Dependence::kPosition, dependences);
    const Values more = side_values(Dependence::kPastLength, dependences);
    probed.insert(probed.end(), more.begin(), more.end());
    const Probe probe(inputs_, probed, compile_);
    const int64_t length = decoder_.context_length = probe.reach(decoder_.context_length);
    std::map<int64_t, std::vector<Tensor>> samples;
    for (int64_t position = length - 1; position > 0; position = position * 2 / 3)
      samples[position] = probe.at(position);
    samples[0] = probe.at(0);

    std::map<std::pair<size_t, bool>, MaskRule> rules;
    for (const CacheReader& reader : readers) {
      with_context(
          [&] { return reader.attention->origin().text(); },
          [&] {
            const Value mask = reader.mask();
            if (!mask) return attend_to_cache(reader, std::nullopt, inputs_);
            if (dependences.of(mask) == Dependence::kTokens) fail("its mask depends on the tokens");
            const bool reads_source = !reader.new_keys;
            const size_t index = std::ranges::find(probed, mask) - probed.begin();
            const auto row_at = [&](int64_t position) {
              return MaskRow(
                  index < probed.size() ? samples.at(position)[index] : constant_mask(mask),
                  reads_source ? Probe::kSourceLength : position + 1);
            };
            const auto [known, is_new] =
                rules.try_emplace({index, reads_source}, row_at(length - 1));
            const MaskRule& rule = known->second;
            if (reads_source && (rule.window > 0 || rule.bias))
              fail("it masks the encoder's output");
            for (auto sample = samples.begin(); is_new && sample != samples.end(); ++sample) {
              if (!rule.explains(row_at(sample->first)))
                fail("its mask depends on more than the distance to each key");
            }
            attend_to_cache(reader, rule, inputs_);
          });
    }
    graph_.facts().drop_requirements_on(placeholder_symbols());
    remove_dead_code(graph_);
    require_no_use_of_placeholders();
  }

  /// What the model computes from the length of its past becomes a table of all positions.
  void tabulate_positions() {
    const Values values = side_values(Dependence::kPastLength, Dependences(graph_, inputs_));
    if (values.empty()) return;
    const int64_t length = decoder_.context_length =
        std::min(decoder_.context_length, kMostTabulatedPositions);
    const Probe probe(inputs_, values, compile_);
    std::vector<Tensor> tables;
    for (int64_t position = 0; position < length; ++position) {
      poll_interrupt();
      const std::vector<Tensor> rows = probe.at(position);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (position == 0) tables.emplace_back(rows[i].dtype(), Ints{length, rows[i].size()});
        if (rows[i].size() != tables[i].shape()[1]) refuse_length(values[i].uses()[0].user);
        std::memcpy(static_cast<std::byte*>(tables[i].data()) + position * rows[i].byte_size(),
                    rows[i].data(), rows[i].byte_size());
      }
    }
    for (size_t i = 0; i < values.size(); ++i) look_up(values[i], tables[i]);
    graph_.facts().drop_requirements_on(placeholder_symbols());
    remove_dead_code(graph_);
  }

  /// Leaves the inputs and the output that `Decoder::step` has.
  void finish() {
    const Dims symbols = placeholder_symbols();
    for (const Value input : inputs_.placeholders()) graph_.remove_input(input);
    graph_.remove_input(inputs_.lengths());
    for (const Node& node : graph_) {
      if (mentions_any(node, symbols)) refuse_length(&node);
      decoder_.mixes_tokens |= mixes_tokens(node);
    }
    graph_.facts().drop_requirements_on(symbols);

    const Value logits = graph_.outputs()[0];
    decoder_.vocabulary = logits.rank() < 2 ? 0 : logits.dim(-1).constant().value_or(0);
    if (decoder_.vocabulary == 0 || !has_row_for_each_token(logits) || !is_float(logits.dtype()) ||
        logits.type().size() != inputs_.rows() * decoder_.vocabulary) {
      fail("its logits must be floats with one row for each token, but are {}",
           logits.type().text());
    }
    const Dim count =
        graph_.facts().new_symbol("wanted", "the number of tokens whose logits are wanted", {});
    const Value wanted = graph_.add_input({DType::kInt64, {count}}, "wanted", {{count}});
    graph_.set_outputs({reshape(cast(wanted_rows(logits, wanted), DType::kFloat32),
                                {count, decoder_.vocabulary})});
    remove_dead_code(graph_);
  }

 private:
  static Tensor constant_mask(Value mask) {
    if (!mask.constant()) fail("its mask cannot be computed");
    return *mask.constant();
  }

  [[noreturn]] static void refuse_length(const Node* node) {
    fail("{} depends on the length of the past in a way that Kiln cannot follow",
         node->origin().text());
  }

  Dims placeholder_symbols() const {
    Dims symbols = inputs_.lengths().node().new_sizes();
    for (const Value input : inputs_.placeholders()) {
      symbols.insert(symbols.end(), input.node().new_sizes().begin(),
                     input.node().new_sizes().end());
    }
    return symbols;
  }

  void require_no_use_of_placeholders() const {
    for (const Value input : inputs_.placeholders()) {
      if (input.uses().empty()) continue;
      fail(
          "its cache cannot be found: input '{}' goes to {}, and from there not to an attention "
          "that Kiln recognizes",
          input.name(), input.uses()[0].user->origin().text());
    }
  }

  /// Those with that dependence which meet the tokens.
  Values side_values(Dependence wanted, const Dependences& dependences) const {
    Values values;
    for (const Node& node : graph_) {
      if (node.output_count() == 0 || dependences.of(node.output()) != Dependence::kTokens)
        continue;
      for (const Value input : node.inputs()) {
        if (dependences.of(input) == wanted && std::ranges::count(values, input) == 0)
          values.push_back(input);
      }
    }
    return values;
  }

  bool has_row_for_each_token(Value x) const { return x.rank() > 0 && x.dim(0) == inputs_.rows(); }

  /// Whether it sums over the tokens, as one scale for a whole tensor does.
  bool mixes_tokens(const Node& node) const {
    const auto* reduce = node.op().as<Reduce>();
    return reduce && std::ranges::any_of(reduce->axes, [&](int64_t axis) {
             return std::ranges::count(node.input(0).dim(axis).symbols(),
                                       inputs_.rows().symbol_id()) > 0;
           });
  }

  /// A value that all the rows shared gets a row for each token, which only broadcasting allows.
  void look_up(Value value, const Tensor& table) {
    for (const Value::Use use : std::vector(value.uses())) {
      Node& user = *use.user;
      graph_.insert_before(user);
      Dims shape = value.shape();
      if (!has_row_for_each_token(value)) {
        if (!is_elementwise(user.op()) || !has_row_for_each_token(user.output())) continue;
        shape.insert(shape.begin(), user.output().rank() - value.rank(), 1);
        if (std::exchange(shape[0], inputs_.rows()) != 1) continue;
      }
      if (product(shape) != inputs_.rows() * table.shape()[1]) continue;
      graph_.replace_input(
          user, use.input,
          reshape(gather(graph_.add_constant(table), inputs_.positions(), 0), shape));
    }
    graph_.insert_at_end();
  }

  Graph& graph_;
  StepInputs& inputs_;
  const CompileGraph& compile_;
  Decoder& decoder_;
};

}  // namespace

void build_step(frontend::ImportedModel& model, StepInputs& inputs, const CompileGraph& compile,
                Decoder& decoder) {
  StepBuilder builder(*model.graph, inputs, compile, decoder);
  builder.attend_in_place();
  builder.tabulate_positions();
  decoder.cache_width = inputs.width(false);
  decoder.source_width = inputs.width(true);
  if (decoder.cache_width == 0) fail("its cache cannot be found: no attention reads a past");
  decoder.appended = inputs.appended();
  decoder.may_be_static = std::ranges::all_of(inputs.pasts(), &StepInputs::Past::may_be_static);
  builder.finish();
}

}  // namespace kiln::generation
