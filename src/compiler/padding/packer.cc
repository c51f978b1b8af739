#include "compiler/padding/packer.h"

#include <algorithm>

#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::padding {
namespace {

bool holds_tokens(const TokenLayout& layout, int axis) {
  return axis == layout.batch.axis || axis == layout.position.axis;
}

Dims in_order(const Dims& shape, const Ints& order) {
  Dims result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

}  // namespace

Packer::Packer(Value mask) : real_(cast(mask, DType::kBool)) {
  Graph& graph = mask.graph();
  places_ = squeeze(non_zero(flatten(real_, 0, 2)), {0});
  const Dim count = places_.dim(0);
  const Value nowhere = expand(size_scalar(graph, count), {batch() * length()});
  slots_ = reshape(graph.add(ScatterNd{}, {nowhere, unsqueeze(places_, {1}), iota(graph, count)}),
                   {batch(), length()});
}

void Packer::equate(const Dim& formula, const Dim& size) {
  if (formula == size) return;
  real_.graph().require(Relation::kEqual, formula, size, "the tokens' sizes and their mask's");
  if (!real_.graph().facts().resolve(formula).symbol_id() && !formula.is_constant())
    equalities_.emplace_back(formula, size);
}

Dims Packer::shape_of(Value x) const {
  const SizeFacts& facts = x.graph().facts();
  Dims shape = x.shape();
  for (const auto& [known, size] : equalities_) {
    const Dim formula = facts.resolve(known);
    for (Dim& dim : shape) {
      if (is_multiple(dim, formula)) dim = floor_div(dim, formula) * facts.resolve(size);
    }
  }
  return shape;
}

Dims Packer::packed_shape(Dims shape, const TokenLayout& layout) const {
  if (const int axis = layout.batch.axis; axis >= 0) shape[axis] = floor_div(shape[axis], batch());
  shape[layout.position.axis] = floor_div(shape[layout.position.axis], length()) * places_.dim(0);
  return shape;
}

Packer::Factored Packer::factored(const Dims& shape, const TokenLayout& layout) const {
  const AxisPlace places[] = {layout.batch, layout.position};
  const Dim counts[] = {batch(), length()};
  const bool is_batch_outer = is_multiple(places[0].step, places[1].step * counts[1]);
  Factored result{.order = {0, 0}};
  if (layout.batch.axis < 0) result.shape.emplace_back(1);
  const auto add = [&](const Dim& size) {
    if (size == 1) return;
    result.order.push_back(std::ssize(result.shape));
    result.shape.push_back(size);
  };
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim left = shape[axis];
    for (const int i : {is_batch_outer ? 0 : 1, is_batch_outer ? 1 : 0}) {
      if (places[i].axis != axis) continue;
      add(floor_div(left, counts[i] * places[i].step));
      result.order[i] = std::ssize(result.shape);
      result.shape.push_back(counts[i]);
      left = places[i].step;
    }
    add(left);
  }
  return result;
}

Value Packer::pack(Value x, const TokenLayout& layout) const {
  const Dims shape = shape_of(x);
  const Factored parts = factored(shape, layout);
  const Value rows = flatten(transpose(reshape(x, parts.shape), parts.order), 0, 2);
  const Value packed = unsqueeze(gather(rows, places_, 0), {0});
  return reshape(transpose(packed, inverse_permutation(parts.order)), packed_shape(shape, layout));
}

Value Packer::unpack(Value packed, const Dims& shape, const TokenLayout& layout) const {
  const Factored parts = factored(shape, layout);
  Dims narrow = parts.shape;
  narrow[parts.order[0]] = 1;
  narrow[parts.order[1]] = places_.dim(0);
  const Value rows = squeeze(transpose(reshape(packed, narrow), parts.order), {0});
  Dims one_row(rows.rank(), 0);
  one_row[0] = 1;
  const Value padded = gather(pad(rows, Dims(rows.rank(), 0), one_row), slots_, 0);
  return reshape(transpose(padded, inverse_permutation(parts.order)), shape);
}

Value Packer::pack_operand(Value x, const Dims& shape, const TokenLayout& layout) const {
  const Value aligned = with_rank(x, static_cast<int>(shape.size()));
  Dims full = aligned.shape();
  bool varies = false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (holds_tokens(layout, axis)) varies |= std::exchange(full[axis], shape[axis]) != 1;
  }
  return varies ? pack(expand(aligned, full), layout) : x;
}

Value Packer::spread(Value flags, const Dims& shape, const TokenLayout& layout) const {
  Dims thin = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!holds_tokens(layout, axis)) thin[axis] = 1;
  }
  const Factored parts = factored(thin, layout);
  Dims leading(parts.shape.size(), 1);
  leading[0] = batch(), leading[1] = length();
  const Value full = expand(reshape(flags, leading), in_order(parts.shape, parts.order));
  return reshape(transpose(full, inverse_permutation(parts.order)), thin);
}

}  // namespace kiln::padding
