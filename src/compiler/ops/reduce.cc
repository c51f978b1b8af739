#include "compiler/ops/reduce.h"

#include <algorithm>

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const Reduce& op, TypeRules& rules) {
  rules.require_real(0);
  Type type = rules.input(0);
  for (const int64_t axis : op.axes) type.shape.at(axis) = 1;
  return {type};
}

Value reduce(Reduce::Fn fn, Value x, const Ints& axes) {
  Ints sorted;
  for (const int64_t axis : axes) sorted.push_back(normalize_axis(axis, x.rank()));
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted.empty() ? x : x.graph().add(Reduce{fn, sorted}, {x});
}

Value sum(Value x, const Ints& axes) { return reduce(Reduce::Fn::kSum, x, axes); }
Value mean(Value x, const Ints& axes) { return reduce(Reduce::Fn::kMean, x, axes); }

}  // namespace kiln
