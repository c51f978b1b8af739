// The operators of ai.onnx.ml that prepare features and present results.

#include <cmath>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/frontend/onnx/ml_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"
#include "compiler/ops/tabular.h"

namespace kiln::frontend::onnx {
namespace {

/// A constant with one value for all features, or one for each along the last axis of `x`.
Value per_feature(Value x, const Tensor& values, std::string_view what) {
  Graph& graph = x.graph();
  if (values.size() == 1) return cast(graph.add_constant(values.reshaped({})), x.dtype());
  graph.require(Relation::kEqual, values.size(), x.dim(-1), what);
  return cast(graph.add_constant(values), x.dtype());
}

Values scaler(const NodeContext& node) {
  const Value input = node.input(0);
  Value x = input.dtype() == DType::kFloat64 ? input : cast(input, DType::kFloat32);
  if (const auto offset = read_floats(node, "offset"); !offset.empty()) {
    x = x - per_feature(x, to_tensor(offset), "the numbers of offsets and of features");
  }
  if (const auto scale = read_floats(node, "scale"); !scale.empty()) {
    x = x * per_feature(x, to_tensor(scale), "the numbers of scales and of features");
  }
  return {cast(x, DType::kFloat32)};
}

Values imputer(const NodeContext& node) {
  const Value x = node.input(0);
  const Tensor imputed = read_list(node, {"imputed_value_floats", "imputed_value_int64s"});
  if (is_float(imputed.dtype()) != is_float(x.dtype())) {
    fail("{} values cannot be imputed in {}", dtype_name(imputed.dtype()), x.type().text());
  }
  const float replaced = node.get_float("replaced_value_float", 0);
  Value is_missing;
  if (!is_float(x.dtype())) {
    const Value marker = ints_constant(node.graph(), {node.get_int("replaced_value_int64", 0)});
    is_missing = equal(cast(x, DType::kInt64), reshape(marker, {}));
  } else if (std::isnan(replaced)) {
    is_missing = unary(UnaryFn::kIsNan, x);
  } else {
    is_missing = equal(x, scalar_like(x, replaced));
  }
  return {select(is_missing, per_feature(x, imputed, "the numbers of values and of features"), x)};
}

Values normalizer(const NodeContext& node) {
  enum class Norm : uint8_t { kMax, kL1, kL2 };
  const auto norm = node.get_choice<Norm>(
      "norm", "MAX", {{"MAX", Norm::kMax}, {"L1", Norm::kL1}, {"L2", Norm::kL2}});
  const Value x = cast(as_rows(node.input(0)), DType::kFloat32);
  const Value divisor = norm == Norm::kMax  ? reduce(Reduce::Fn::kMax, x, {1})
                        : norm == Norm::kL1 ? sum(unary(UnaryFn::kAbs, x), {1})
                                            : sqrt(sum(x * x, {1}));
  const Value y = x / select(equal(divisor, scalar_like(x, 0)), scalar_like(x, 1), divisor);
  return {reshape(y, node.input(0).shape())};
}

Values binarizer(const NodeContext& node) {
  const Value x = node.input(0);
  const Value real = is_float(x.dtype()) ? x : cast(x, DType::kFloat64);
  return {cast(less(scalar_like(real, node.get_float("threshold", 0)), real), x.dtype())};
}

Values array_feature_extractor(const NodeContext& node) {
  const Value x = node.input(0);
  const Value indices = reshape(node.input(1), {node.input(1).type().size()});
  // Converters count on a vector giving one row.
  return {gather(x.rank() == 1 ? with_rank(x, 2) : x, indices, -1)};
}

Values feature_vectorizer(const NodeContext& node) {
  const Ints widths = node.get<Ints>("inputdimensions");
  Values parts = node.inputs();
  if (widths.size() != parts.size()) {
    fail("there are {} inputdimensions for {} inputs", widths.size(), parts.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (widths[i] < 0 || widths[i] > kMaxSize) fail("an input cannot be {} wide", widths[i]);
    const Value x = cast(parts[i], DType::kFloat32);
    const Value rows = x.rank() < 2 ? with_rank(x, 2) : flatten(x, 1, x.rank());
    parts[i] = pad(rows, {0, 0}, {0, widths[i] - rows.dim(1)});
  }
  return {concat(parts, 1)};
}

Value string_scalar(Graph& graph, std::string text) {
  return graph.add_constant(Tensor::of_strings({}, {std::move(text)}));
}

/// What an encoder gives for an unknown key.
Value read_default(const NodeContext& node, DType dtype) {
  Graph& graph = node.graph();
  if (const auto tensor = node.find<Tensor>("default_tensor")) {
    return graph.add_constant(tensor->reshaped({}));
  }
  if (dtype == DType::kString) {
    return string_scalar(graph, node.get_string("default_string", "_Unused"));
  }
  if (is_float(dtype)) return scalar(graph, node.get_float("default_float", -0.0F), dtype);
  return cast(reshape(ints_constant(graph, {node.get_int("default_int64", -1)}), {}), dtype);
}

Value encode(const NodeContext& node, const Tensor& keys, const Tensor& values) {
  if (keys.size() != values.size()) {
    fail("there are {} keys, but {} values", keys.size(), values.size());
  }
  const Value fallback = with_rank(read_default(node, values.dtype()), 1);
  const Value table = concat({node.graph().add_constant(values), fallback}, 0);
  return gather(table, lookup(node.input(0), keys), 0);
}

/// Maps strings to integers or back, whichever the input is.
Value translate(const NodeContext& node, const Tensor& strings, const Tensor& integers) {
  return node.input(0).dtype() == DType::kString ? encode(node, strings, integers)
                                                 : encode(node, integers, strings);
}

Values label_encoder(const NodeContext& node) {
  if (node.opset() == 1) {
    const Tensor classes = read_list(node, {"classes_strings"});
    return {translate(node, classes, to_tensor(axis_range(0, classes.size())))};
  }
  return {encode(
      node, read_list(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
      read_list(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"}))};
}

Values category_mapper(const NodeContext& node) {
  return {translate(node, read_list(node, {"cats_strings"}), read_list(node, {"cats_int64s"}))};
}

Values one_hot_encoder(const NodeContext& node) {
  const Tensor categories = read_list(node, {"cats_int64s", "cats_strings"});
  const Value x = node.input(0);
  const Value keys = is_float(x.dtype()) ? cast(x, DType::kInt64) : x;
  const Value positions = lookup(keys, categories, !node.get_flag("zeros", true));
  const Value is_hot = equal(unsqueeze(positions, {-1}), iota(node.graph(), categories.size()));
  return {cast(is_hot, DType::kFloat32)};
}

Values zip_map(const NodeContext& node) {
  const Tensor labels = read_list(node, {"classlabels_int64s", "classlabels_strings"});
  return {node.graph().add(ZipMap{}, {node.graph().add_constant(labels), as_rows(node.input(0))})};
}

/// `missing_text` stands in for a missing string, and zero for a missing number.
Value get_from_map(Value map, Value keys, std::string missing_text) {
  Graph& graph = map.graph();
  const Value fallback = map.dtype() == DType::kString
                             ? string_scalar(graph, std::move(missing_text))
                             : scalar(graph, 0, map.dtype());
  return graph.add(MapGet{}, {map, keys, fallback});
}

Values dict_vectorizer(const NodeContext& node) {
  const Tensor vocabulary = read_list(node, {"int64_vocabulary", "string_vocabulary"});
  return {with_rank(get_from_map(node.input(0), node.graph().add_constant(vocabulary), ""), 2)};
}

Values cast_map(const NodeContext& node) {
  Graph& graph = node.graph();
  const auto to = node.get_choice<DType>(
      "cast_to", "TO_FLOAT",
      {{"TO_FLOAT", DType::kFloat32}, {"TO_STRING", DType::kString}, {"TO_INT64", DType::kInt64}});
  Value values;
  if (node.get_choice<bool>("map_form", "DENSE", {{"DENSE", false}, {"SPARSE", true}})) {
    values = get_from_map(node.input(0), iota(graph, positive_attribute(node, "max_map", 1)), "0");
  } else {
    const UnbackedSymbols count{{graph.new_size("the number of entries in the map")}};
    values = graph.add(MapValues{count}, {node.input(0)});
  }
  return {with_rank(cast(values, to), 2)};
}

}  // namespace

Operators ml_feature_operators() {
  return {
      {"ArrayFeatureExtractor", 1, array_feature_extractor, kMlDomain},
      {"Binarizer", 1, binarizer, kMlDomain},
      {"CastMap", 1, cast_map, kMlDomain},
      {"CategoryMapper", 1, category_mapper, kMlDomain},
      {"DictVectorizer", 1, dict_vectorizer, kMlDomain},
      {"FeatureVectorizer", 1, feature_vectorizer, kMlDomain},
      {"Imputer", 1, imputer, kMlDomain},
      {"LabelEncoder", 1, label_encoder, kMlDomain},
      {"Normalizer", 1, normalizer, kMlDomain},
      {"OneHotEncoder", 1, one_hot_encoder, kMlDomain},
      {"Scaler", 1, scaler, kMlDomain},
      {"ZipMap", 1, zip_map, kMlDomain},
  };
}

}  // namespace kiln::frontend::onnx
