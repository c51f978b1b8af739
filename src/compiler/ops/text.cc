#include "compiler/ops/text.h"

#include "common/base/pattern.h"
#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

const Type& strings_input(TypeRules& rules) {
  rules.require_dtype(0, DType::kString);
  return rules.input(0);
}

Type pieces_type(TypeRules& rules, const UnbackedSymbols& width) {
  Type pieces = strings_input(rules);
  pieces.shape.push_back(width.symbols.at(0));
  return pieces;
}

void check_pattern(const std::string& expression) { const Pattern compiled(expression); }

}  // namespace

Types infer(const JoinStrings&, TypeRules& rules) {
  const Type a = strings_input(rules);
  rules.require_same_dtype(0, 1);
  rules.require_rank(1, a.rank());
  for (int axis = 0; axis < a.rank(); ++axis) {
    rules.require_equal(a.dim(axis), rules.input(1).dim(axis), "the sizes of the operands");
  }
  return {a};
}

Types infer(const ChangeCase&, TypeRules& rules) { return {strings_input(rules)}; }

Types infer(const DropWords& op, TypeRules& rules) {
  rules.require_rank(0, 1);
  return {{strings_input(rules).dtype, op.count.symbols}};
}

Types infer(const SplitStrings& op, TypeRules& rules) {
  return {pieces_type(rules, op.width), {DType::kInt64, rules.input(0).shape}};
}

Types infer(const Tokenize& op, TypeRules& rules) {
  check_pattern(op.token_pattern);
  for (const std::string& separator : op.separators) check_pattern(separator);
  return {pieces_type(rules, op.width)};
}

Types infer(const MatchPattern& op, TypeRules& rules) {
  check_pattern(op.pattern);
  return {{DType::kBool, strings_input(rules).shape}};
}

Types infer(const CountNgrams& op, TypeRules& rules) {
  rules.require_rank(0, 2);
  rules.require_dtype(0, DType::kInt64);
  int64_t token_count = 0;
  for (const int64_t length : op.lengths) token_count += length;
  KILN_ASSERT(token_count == op.tokens.size() && op.lengths.size() == op.columns.size());
  for (const int64_t column : op.columns) KILN_ASSERT(column >= 0 && column < op.width);
  return {{DType::kFloat32, {rules.input(0).dim(0), op.width}}};
}

}  // namespace kiln
