#include "compiler/ops/tabular.h"

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

const Type& map_input(TypeRules& rules) {
  const Type& map = rules.any_input(0);
  if (map.kind != Kind::kMap || map.optional) fail("the input must be a map, not {}", map.text());
  if (map.key_dtype != DType::kInt64 && map.key_dtype != DType::kString) {
    fail("a map's keys must be int64 or strings, not {}", dtype_name(map.key_dtype));
  }
  return map;
}

}  // namespace

Types infer(const TreeEnsemble& op, TypeRules& rules) {
  KILN_ASSERT(op.dtype == DType::kFloat32 || op.dtype == DType::kFloat64);
  rules.require_rank(0, 2);
  rules.require_dtype(0, op.dtype);
  checked_tree_depths(op);
  int64_t last_feature = 0;
  for (const int64_t feature : op.features) last_feature = std::max(last_feature, feature);
  rules.require_at_most(last_feature + 1, rules.input(0).dim(1),
                        "the numbers of features that the trees read and that the input has");
  return {{op.dtype, {rules.input(0).dim(0), op.targets}}};
}

Types infer(const Lookup& op, TypeRules& rules) {
  const Type& x = rules.input(0);
  if (x.dtype != DType::kString) rules.require_real(0);
  const size_t comparable = x.dtype == DType::kString ? op.strings.size()
                            : is_float(x.dtype)       ? op.floats.size()
                                                      : op.integers.size();
  if (comparable != op.key_count()) fail("the keys are not of the input's type, {}", x.text());
  return {{DType::kInt64, x.shape}};
}

Types infer(const ZipMap&, TypeRules& rules) {
  rules.require_rank(0, 1);
  rules.require_rank(1, 2);
  rules.require_equal(rules.input(0).dim(0), rules.input(1).dim(1),
                      "the numbers of labels and of columns");
  return {{.dtype = rules.input(1).dtype,
           .kind = Kind::kMapSequence,
           .ranked = false,
           .key_dtype = rules.input(0).dtype}};
}

Types infer(const MapGet&, TypeRules& rules) {
  const Type& map = map_input(rules);
  rules.require_rank(1, 1);
  rules.require_dtype(1, map.key_dtype);
  rules.require_rank(2, 0);
  rules.require_dtype(2, map.dtype);
  return {{map.dtype, rules.input(1).shape}};
}

Types infer(const MapValues& op, TypeRules& rules) {
  const Type& map = map_input(rules);
  if (map.key_dtype != DType::kInt64) fail("the keys of {} must be int64", map.text());
  return {{map.dtype, op.count.symbols}};
}

Types infer(const CouplePairs& op, TypeRules& rules) {
  KILN_ASSERT(op.classes >= 2);
  rules.require_rank(0, 2);
  rules.require_dtype(0, DType::kFloat32);
  rules.require_equal(rules.input(0).dim(1), op.classes * (op.classes - 1) / 2,
                      "the numbers of scores and of pairs of classes");
  return {{DType::kFloat32, {rules.input(0).dim(0), op.classes}}};
}

Value lookup(Value x, const Tensor& keys, bool required) {
  Lookup op{.required = required};
  if (keys.dtype() == DType::kString) {
    const auto strings = keys.elements<std::string_view>();
    op.strings.assign(strings.begin(), strings.end());
  } else if (is_float(keys.dtype())) {
    op.floats = to_vector<double>(keys);
  } else if (is_integer(keys.dtype())) {
    op.integers = to_vector<int64_t>(keys);
  } else {
    fail("keys cannot be {}", dtype_name(keys.dtype()));
  }
  return x.graph().add(std::move(op), {x});
}

}  // namespace kiln
