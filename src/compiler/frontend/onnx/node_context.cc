#include "compiler/frontend/onnx/node_context.h"

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/frontend/onnx/tensor_proto.h"
#include "compiler/frontend/onnx/unread.h"
#include "compiler/frontend/remedy.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

using Form = AttributeProto::Form;

/// The operators that take sequences, maps or optionals. Other importers see only tensors.
constexpr std::string_view kContainerReaders[] = {
    "CastMap",        "ConcatFromSequence", "DictVectorizer",     "Identity",   "Loop",
    "Optional",       "OptionalGetElement", "OptionalHasElement", "SequenceAt", "SequenceErase",
    "SequenceInsert", "SequenceLength",     "SequenceMap",
};

/// Has an overload for each type that an attribute can be read as.
struct AttributeReader {
  const AttributeProto& attribute;
  Model& model;

  const AttributeProto& as(Form form, std::string_view description) const {
    if (attribute.form != form) fail("attribute '{}' must be {}", attribute.name, description);
    return attribute;
  }

  void read(int64_t& value) const { value = as(Form::kInt, "an integer").i; }
  void read(float& value) const { value = as(Form::kFloat, "a float").f; }
  void read(std::string& value) const { value = as(Form::kString, "a string").s; }
  void read(Tensor& value) const { value = model.tensor(*as(Form::kTensor, "a tensor").tensor); }
  void read(DType& value) const { value = dtype_from_onnx(as(Form::kInt, "an element type").i); }
  void read(Ints& values) const { values = as(Form::kInts, "a list of integers").ints; }
  void read(std::vector<float>& values) const {
    values = as(Form::kFloats, "a list of floats").floats;
  }
  void read(std::vector<std::string>& values) const {
    const auto& strings = as(Form::kStrings, "a list of strings").strings;
    values.assign(strings.begin(), strings.end());
  }
};

/// Constants, and also the tensors whose elements follow from what is known of sizes.
std::optional<Tensor> known_tensor(Value value) {
  if (const Tensor* tensor = value.constant()) return *tensor;
  const std::optional<Ints> shape = to_ints(value.shape());
  if (!value.type().is_tensor() || !shape) return std::nullopt;
  if (checked_element_count(*shape) == 0) return Tensor(value.dtype(), *shape);
  const std::optional<Dims> sizes = known_sizes(value);
  const std::optional<Ints> elements = sizes ? to_ints(*sizes) : std::nullopt;
  if (!elements) return std::nullopt;
  return to_tensor(*elements, value.dtype()).reshaped(*shape);
}

template <class T>
std::vector<T> numbers_of(const NodeContext& node, int index) {
  const Tensor tensor = node.constant_input(index);
  const DType dtype = tensor.dtype();
  if (!is_real(dtype)) {
    fail("input {} must hold numbers, but is {}", index, dtype_name(dtype));
  }
  return to_vector<T>(tensor);
}

template <class T>
T only_number_of(const NodeContext& node, int index) {
  const std::vector<T> numbers = numbers_of<T>(node, index);
  if (numbers.size() != 1)
    fail("input {} must have one element, but has {}", index, numbers.size());
  return numbers[0];
}

}  // namespace

NodeContext::NodeContext(const NodeProto& node, Scope& scope, int opset)
    : node_(node),
      scope_(scope),
      opset_(opset),
      is_input_read_(node.inputs.size()),
      is_attribute_read_(node.attributes.size()) {}

std::string_view NodeContext::op_type() const { return node_.op_type; }
Graph& NodeContext::graph() const { return scope_.region().graph(); }

int NodeContext::input_count() const { return static_cast<int>(node_.inputs.size()); }

Value NodeContext::optional_input(int index) const {
  if (index >= input_count()) return {};
  is_input_read_[index] = true;
  const Value value = scope_.find(node_.inputs[index]);
  if (value && !value.type().is_tensor() && std::ranges::count(kContainerReaders, op_type()) == 0) {
    fail("input {} ('{}') must be a tensor, but is {}", index, node_.inputs[index],
         value.type().text());
  }
  return value;
}

Value NodeContext::input(int index) const {
  const Value value = optional_input(index);
  if (!value) fail("input {} is missing", index);
  return value;
}

Values NodeContext::inputs() const {
  Values values = {input(0)};
  for (int i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Tensor NodeContext::constant_input(int index) const {
  const Value value = input(index);
  if (std::optional<Tensor> tensor = known_tensor(value)) return *std::move(tensor);
  refuse_with(
      remedy_for_value(value, scope_.region()),
      fmt::format("input {} ('{}') must be known at compile time", index, node_.inputs[index]));
}

Ints NodeContext::constant_ints(int index) const { return numbers_of<int64_t>(*this, index); }
int64_t NodeContext::constant_int(int index) const { return only_number_of<int64_t>(*this, index); }

int NodeContext::output_count() const { return static_cast<int>(node_.outputs.size()); }

bool NodeContext::has_output(int index) const {
  return index < output_count() && !node_.outputs[index].empty();
}

std::optional<int64_t> NodeContext::default_seed() const { return scope_.model().next_seed(); }

bool NodeContext::decide(const Dim& condition, bool likely, const std::string& claim) const {
  const Value value = graph().add(Sizes{DType::kBool, {}, {condition}}, {});
  if (const std::optional<bool> truth = scope_.region().truth_of(value)) return *truth;
  if (scope_.model().ask_to_branch()) throw Undecided(value, claim);
  graph().assume(Relation::kEqual, condition, likely ? 1 : 0,
                 fmt::format("Kiln assumed it to be {} that {}{{}}", likely, claim));
  return likely;
}

void NodeContext::require_all_read() const {
  for (int i = 0; i < input_count(); ++i) {
    if (is_input_read_[i] || may_leave_input(op_type(), i) || !scope_.find(node_.inputs[i]))
      continue;
    refuse("Kiln does not know input {} ('{}') of this operator at opset {}", i, node_.inputs[i],
           opset_);
  }
  for (size_t i = 0; i < node_.attributes.size(); ++i) {
    const std::string_view name = node_.attributes[i].name;
    if (is_attribute_read_[i] || may_leave_attribute(op_type(), name)) continue;
    if (std::ranges::count(node_.attributes, name, &AttributeProto::name) > 1) {
      refuse("attribute '{}' is given twice", name);
    }
    if (!scope_.find_attribute(node_, name)) continue;
    refuse("Kiln does not know attribute '{}' of this operator at opset {}", name, opset_);
  }
}

const AttributeProto* NodeContext::attribute(std::string_view name) const {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  if (found == node_.attributes.end()) return nullptr;
  is_attribute_read_[found - node_.attributes.begin()] = true;
  return scope_.find_attribute(node_, name);
}

template <class T>
std::optional<T> NodeContext::find(std::string_view name) const {
  const AttributeProto* found = attribute(name);
  if (!found) return std::nullopt;
  T value{};
  AttributeReader{*found, scope_.model()}.read(value);
  return value;
}

template std::optional<int64_t> NodeContext::find(std::string_view) const;
template std::optional<float> NodeContext::find(std::string_view) const;
template std::optional<std::string> NodeContext::find(std::string_view) const;
template std::optional<Tensor> NodeContext::find(std::string_view) const;
template std::optional<DType> NodeContext::find(std::string_view) const;
template std::optional<Ints> NodeContext::find(std::string_view) const;
template std::optional<std::vector<float>> NodeContext::find(std::string_view) const;
template std::optional<std::vector<std::string>> NodeContext::find(std::string_view) const;

int64_t NodeContext::get_int(std::string_view name, int64_t fallback) const {
  return find<int64_t>(name).value_or(fallback);
}

bool NodeContext::get_flag(std::string_view name, bool fallback) const {
  return get_int(name, fallback ? 1 : 0) != 0;
}

float NodeContext::get_float(std::string_view name, float fallback) const {
  return find<float>(name).value_or(fallback);
}

std::string NodeContext::get_string(std::string_view name, std::string_view fallback) const {
  return find<std::string>(name).value_or(std::string(fallback));
}

Ints NodeContext::get_ints(std::string_view name, Ints fallback) const {
  return find<Ints>(name).value_or(std::move(fallback));
}

size_t NodeContext::choice_index(std::string_view name, std::string_view fallback,
                                 const std::vector<std::string_view>& names) const {
  const std::string choice = get_string(name, fallback);
  const auto found = std::ranges::find(names, choice);
  if (found == names.end()) {
    fail("attribute '{}' is '{}', but must be one of {}", name, choice,
         quoted_list({names.begin(), names.end()}));
  }
  return found - names.begin();
}

}  // namespace kiln::frontend::onnx
