#include "compiler/generation/step_inputs.h"

#include <algorithm>

#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/passes/patterns.h"

namespace kiln::generation {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

Value add_symbolic_input(Graph& graph, Type type, const std::string& name) {
  UnbackedSymbols sizes;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] != Type::kVaries) continue;
    type.shape[axis] = graph.facts().new_symbol(fmt::format("{}:{}", name, axis),
                                                fmt::format("axis {} of '{}'", axis, name), {});
    sizes.symbols.push_back(type.shape[axis]);
  }
  return graph.add_input(std::move(type), name, std::move(sizes));
}

Value filled_like(Graph& graph, const Type& declared, double value) {
  return filled(graph, Dims(declared.rank(), 1), value, declared.dtype);
}

}  // namespace

bool names_past(std::string_view name) {
  return (mentions(name, "past") || mentions(name, "cache")) && !mentions(name, "length") &&
         !is_one_of(name, {"use_cache_branch", "cache_position", "cache_indirection"});
}

void StepInputs::attach_to(frontend::ImportOptions& options) {
  options.bind_input = [this](Graph& graph, const std::string& name, const Type& declared) {
    return bind(graph, name, declared);
  };
  options.step = this;
  options.branches_on_sizes = false;
}

void StepInputs::add_common_inputs(Graph& graph) {
  const Dim rows = graph.facts().new_symbol("tokens", "the number of tokens", {1, kMaxSize});
  positions_ = graph.add_input({DType::kInt64, {rows}}, "positions", {{rows}});
  past_length_ = graph.facts().new_symbol("past", "the length of the past", {});
  source_length_ = graph.facts().new_symbol("source", "the length of the source", {1, kMaxSize});
  lengths_ = graph.add_input({DType::kBool, {past_length_, source_length_, 0}}, "lengths",
                             {{past_length_, source_length_}});
  tokens_ = add_symbolic_input(graph, {DType::kInt64, {Type::kVaries}}, "tokens");
  graph.require(Relation::kEqual, rows, tokens_.dim(0), "the numbers of positions and tokens");
}

Value StepInputs::add_placeholder(const std::string& name, Type declared, int length_axis,
                                  const Dim& length) {
  declared.shape[0] = rows();
  declared.shape[length_axis] = length;
  return placeholders_.emplace_back(
      add_symbolic_input(positions_.graph(), std::move(declared), name));
}

Value StepInputs::bind(Graph& graph, const std::string& name, const Type& declared) {
  if (!positions_) add_common_inputs(graph);
  if (!declared.is_tensor() || !declared.ranked) fail("it must be a tensor of a known rank");
  const auto by_row = [&](Value x) {
    if (declared.rank() == 0) fail("it must have an element for each token");
    return along_axis(cast(x, declared.dtype), 0, declared.rank());
  };
  if (is_one_of(name, {"input_ids", "decoder_input_ids"})) return by_row(tokens_);
  if (is_one_of(name, {"position_ids", "write_indices"}) && declared.rank() <= 2)
    return by_row(positions_);
  if (name == "nonpad_kv_seqlen") return by_row(positions_ + 1);
  if (name == "token_type_ids") return by_row(positions_ * 0);
  if (name == "cache_position") return cast(sizes_vector(graph, {past_length_}), declared.dtype);
  if (is_one_of(name, {"use_cache_branch", "num_logits_to_keep", "logits_to_keep"}))
    return filled_like(graph, declared, 1);
  if (is_one_of(name, {"attention_mask", "decoder_attention_mask"}) && declared.rank() == 2) {
    return filled(graph, {rows(), past_length_ + 1}, 1, declared.dtype);
  }
  if (name == "encoder_attention_mask")
    return filled(graph, {rows(), source_length_}, 1, declared.dtype);
  if (name == "encoder_hidden_states" && declared.rank() == 3)
    return add_placeholder(name, declared, 1, source_length_);
  if (!names_past(name)) fail("a generator does not know what to give it");
  if (declared.rank() != 4 || !is_float(declared.dtype))
    fail("a cache must be floats of [batch, heads, length, size]");
  const bool is_of_source = mentions(name, "encoder") || mentions(name, "cross");
  const Value input =
      add_placeholder(name, declared, 2, is_of_source ? source_length_ : past_length_);
  pasts_.push_back({name, input, is_of_source});
  return input;
}

void StepInputs::find_presents(const frontend::ImportedModel& model) {
  for (size_t i = 0; i < model.output_names.size(); ++i) {
    // An operator that appends by itself has given its past as its present.
    Value x = model.graph->outputs()[i];
    if (const auto joined = x.match<Concat>(); joined && joined->node.inputs().size() == 2) {
      x = joined->input(0);
      if (joined->op.axis != 2 || !is_used_once(x)) continue;
    }
    const auto past = std::ranges::find(pasts_, x, &Past::input);
    if (past != pasts_.end()) past->present = model.output_names[i];
  }
}

const StepInputs::Past* StepInputs::find_past(Value x) const {
  while (x.match<Cast>()) x = x.node().input(0);
  const auto found = std::ranges::find(pasts_, x, &Past::input);
  return found == pasts_.end() ? nullptr : &*found;
}

CacheSlot StepInputs::slot_of(Value past_keys, Value past_values, CacheSlot shape) {
  const Past* keys = find_past(past_keys);
  const Past* values = find_past(past_values);
  if (!keys || !values || keys->is_of_source != values->is_of_source)
    fail("its past keys and values are not inputs of the model");
  const auto known = std::ranges::find(layers_, keys, &Layer::keys);
  shape.offset = known == layers_.end() ? width(keys->is_of_source) : known->slot.offset;
  if (known == layers_.end()) {
    layers_.push_back({keys, values, shape});
  } else if (known->values != values || known->slot != shape) {
    fail("it shares the keys '{}' with another layer, but not their values or their sizes",
         keys->name);
  }
  return shape;
}

bool StepInputs::cap_scores(Value keys, float softcap) {
  keys = without_scaling(keys).x;
  while (keys.node().op().is_any<Reshape, Transpose, Expand, Cast, Concat>())
    keys = without_scaling(keys.node().input(0)).x;
  const auto past = std::ranges::find(pasts_, keys, &Past::input);
  if (past != pasts_.end()) past->softcap = softcap;
  return past != pasts_.end();
}

void StepInputs::note_static(Value past) {
  const auto found = std::ranges::find(pasts_, past, &Past::input);
  if (found != pasts_.end()) found->may_be_static = true;
}

std::vector<StepInputs::Layer> StepInputs::layers(bool of_source) const {
  std::vector<Layer> chosen = layers_;
  std::erase_if(chosen, [&](const Layer& layer) { return layer.keys->is_of_source != of_source; });
  return chosen;
}

int64_t StepInputs::width(bool of_source) const {
  const std::vector<Layer> chosen = layers(of_source);
  return chosen.empty() ? 0 : chosen.back().slot.end();
}

std::vector<AppendedCache> StepInputs::appended() const {
  if (pasts_.size() != 2 * layers_.size()) return {};
  std::vector<AppendedCache> caches;
  for (const auto& [keys, values, slot] : layers_) {
    if (keys->is_of_source || keys->present.empty() || values->present.empty()) return {};
    caches.push_back({keys->name, values->name, keys->present, values->present, slot});
  }
  return caches;
}

Value bind_for_source(Graph& graph, const std::string& name, const Type& declared) {
  if (graph.inputs().empty()) {
    add_symbolic_input(graph, {DType::kFloat32, {1, Type::kVaries, Type::kVaries}}, "encoded");
  }
  const Value encoded = graph.inputs()[0];
  if (name == "encoder_hidden_states") {
    if (declared.dim(-1) != Type::kVaries)
      graph.require(Relation::kEqual, encoded.dim(2), declared.dim(-1),
                    "the widths of the encoder and the decoder");
    return cast(encoded, declared.dtype);
  }
  if (name == "encoder_attention_mask")
    return filled(graph, {1, encoded.dim(1)}, 1, declared.dtype);
  if (!names_past(name)) return filled_like(graph, declared, mentions(name, "mask") ? 1 : 0);
  Dims shape = declared.shape;
  std::ranges::replace(shape, Dim(Type::kVaries), Dim(1));
  return filled(graph, shape, 0, declared.dtype);
}

}  // namespace kiln::generation
