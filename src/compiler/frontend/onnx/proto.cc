#include "compiler/frontend/onnx/proto.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "compiler/frontend/limits.h"
#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read as they are stored");

using Wire = protozero::pbf_wire_type;

/// Steps through the fields of one message. A field that is not read is skipped, and one that is
/// read as the wrong kind is an error.
class WireFields {
 public:
  explicit WireFields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_;
  }
  int number() const { return static_cast<int>(reader_.tag()); }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// The encoded numbers of a repeated field: many if it is packed, and otherwise one.
  std::string_view run(Wire element) {
    if (reader_.wire_type() == Wire::length_delimited) return bytes();
    const char* start = reader_.data().data();
    take(element).skip();
    return {start, reader_.data().data()};
  }
  void append_to(Ints& values) {
    for (std::string_view rest = run(Wire::varint); !rest.empty();) {
      values.push_back(static_cast<int64_t>(take_varint(rest)));
    }
  }
  void append_to(std::vector<float>& values) {
    const std::string_view encoded = run(Wire::fixed32);
    if (encoded.size() % sizeof(float) != 0) throw WireError(false);
    if (encoded.empty()) return;
    const size_t start = values.size();
    values.resize(start + encoded.size() / sizeof(float));
    std::memcpy(&values[start], encoded.data(), encoded.size());
  }

 private:
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw WireError(false);
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

template <class Parse>
auto with_wire_errors(const Parse& parse) {
  try {
    return parse();
  } catch (const protozero::end_of_buffer_exception&) {
    throw WireError(true);
  } catch (const protozero::exception&) {
    throw WireError(false);
  }
}

int deeper(int depth) {
  if (depth >= kMaxNesting) fail("the model nests more than {} levels deep", kMaxNesting);
  return depth + 1;
}

template <class T>
std::unique_ptr<T> boxed(T value) {
  return std::make_unique<T>(std::move(value));
}

std::string_view spelled_out(std::string_view domain) {
  return domain.empty() ? kDefaultDomain : domain;
}

// The case labels below are the field numbers of onnx.proto.
// NOLINTBEGIN(bugprone-switch-missing-default-case)

void read_external_entry(std::string_view message, TensorProto::External& external) {
  std::string_view key;
  std::string_view value;
  for (WireFields field(message); field.next();) {
    if (field.number() == 1) key = field.bytes();
    if (field.number() == 2) value = field.bytes();
  }
  if (key == "location") external.location = value;
  if (key == "offset") external.offset = value;
  if (key == "length") external.length = value;
}

TensorProto read_dense(std::string_view message) {
  TensorProto tensor;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: field.append_to(tensor.dims); break;
      case 2: tensor.data_type = field.integer(); break;
      case 3: tensor.is_segment = true; break;
      case 4: tensor.float_data.push_back(field.run(Wire::fixed32)); break;
      case 5: tensor.int32_data.push_back(field.run(Wire::varint)); break;
      case 6: tensor.string_data.push_back(field.bytes()); break;
      case 7: tensor.int64_data.push_back(field.run(Wire::varint)); break;
      case 8: tensor.name = field.bytes(); break;
      case 9: tensor.raw_data = field.bytes(); break;
      case 10: tensor.double_data.push_back(field.run(Wire::fixed64)); break;
      case 11: tensor.uint64_data.push_back(field.run(Wire::varint)); break;
      case 13: read_external_entry(field.bytes(), tensor.external); break;
      case 14: tensor.is_external = field.integer() == 1; break;
    }
    // clang-format on
  }
  return tensor;
}

TensorProto read_sparse(std::string_view message) {
  TensorProto values;
  TensorProto indices;
  Ints dims;
  for (WireFields field(message); field.next();) {
    if (field.number() == 1) values = read_dense(field.bytes());
    if (field.number() == 2) indices = read_dense(field.bytes());
    if (field.number() == 3) field.append_to(dims);
  }
  values.sparse_indices = boxed(std::move(indices));
  values.dense_dims = std::move(dims);
  return values;
}

std::vector<TypeProto::Dimension> read_shape(std::string_view message) {
  std::vector<TypeProto::Dimension> shape;
  for (WireFields axis(message); axis.next();) {
    if (axis.number() != 1) continue;
    TypeProto::Dimension& dimension = shape.emplace_back();
    for (WireFields field(axis.bytes()); field.next();) {
      if (field.number() == 1) dimension.value = field.integer();
      if (field.number() == 2) dimension.param = field.bytes();
    }
  }
  return shape;
}

TypeProto read_type(std::string_view message, int depth) {
  using Form = TypeProto::Form;
  TypeProto type;
  for (WireFields choice(message); choice.next();) {
    // clang-format off
    switch (choice.number()) {
      case 1: case 8: type.form = Form::kTensor; break;
      case 4: type.form = Form::kSequence; break;
      case 5: type.form = Form::kMap; break;
      case 9: type.form = Form::kOptional; break;
      default: continue;
    }
    // clang-format on
    const int element_field = type.form == Form::kMap ? 2 : 1;
    for (WireFields field(choice.bytes()); field.next();) {
      if (type.form != Form::kTensor && field.number() == element_field) {
        type.element = boxed(read_type(field.bytes(), deeper(depth)));
      } else if (field.number() == 1) {
        type.data_type = field.integer();
      } else if (field.number() == 2) {
        type.shape = read_shape(field.bytes());
      }
    }
  }
  return type;
}

ValueInfoProto read_value_info(std::string_view message) {
  ValueInfoProto info;
  for (WireFields field(message); field.next();) {
    if (field.number() == 1) info.name = field.bytes();
    if (field.number() == 2) info.type = read_type(field.bytes(), 0);
  }
  return info;
}

GraphProto read_graph(std::string_view message, int depth);

AttributeProto read_attribute(std::string_view message, int depth) {
  using enum AttributeProto::Form;
  AttributeProto a;
  int64_t declared = 0;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: a.name = field.bytes(); break;
      case 2: a.form = kFloat; a.f = field.real(); break;
      case 3: a.form = kInt; a.i = field.integer(); break;
      case 4: a.form = kString; a.s = field.bytes(); break;
      case 5: a.form = kTensor; a.tensor = boxed(read_dense(field.bytes())); break;
      case 6: a.form = kGraph; a.graph = boxed(read_graph(field.bytes(), deeper(depth))); break;
      case 7: a.form = kFloats; field.append_to(a.floats); break;
      case 8: a.form = kInts; field.append_to(a.ints); break;
      case 9: a.form = kStrings; a.strings.push_back(field.bytes()); break;
      case 14: a.form = kType; a.type = boxed(read_type(field.bytes(), 0)); break;
      case 20: declared = field.integer(); break;
      case 21: a.reference = field.bytes(); break;
      case 22: a.form = kTensor; a.tensor = boxed(read_sparse(field.bytes())); break;
    }
    // clang-format on
  }
  // The oldest files declare no type, and some writers leave out a value that is zero or empty.
  for (const auto plain : {kFloat, kInt, kString, kFloats, kInts, kStrings}) {
    if (declared == static_cast<int64_t>(plain)) a.form = plain;
  }
  return a;
}

NodeProto read_node(std::string_view message, int depth) {
  NodeProto node;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: node.inputs.push_back(field.bytes()); break;
      case 2: node.outputs.push_back(field.bytes()); break;
      case 3: node.name = field.bytes(); break;
      case 4: node.op_type = field.bytes(); break;
      case 5: node.attributes.push_back(read_attribute(field.bytes(), depth)); break;
      case 7: node.domain = field.bytes(); break;
      case 8: node.overload = field.bytes(); break;
    }
    // clang-format on
  }
  node.domain = spelled_out(node.domain);
  for (const std::string_view output : node.outputs) {
    if (node.name.empty()) node.name = output;
  }
  return node;
}

void add_node(GraphProto& graph, std::string_view message, int depth) {
  if (std::ssize(graph.nodes) == kMaxNodes) fail("the model has more than {} nodes", kMaxNodes);
  graph.nodes.push_back(read_node(message, depth));
}

GraphProto read_graph(std::string_view message, int depth) {
  GraphProto graph;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: add_node(graph, field.bytes(), depth); break;
      case 2: graph.name = field.bytes(); break;
      case 5: graph.initializers.push_back(read_dense(field.bytes())); break;
      case 10: graph.doc_string = field.bytes(); break;
      case 11: graph.inputs.push_back(read_value_info(field.bytes())); break;
      case 12: graph.outputs.push_back(read_value_info(field.bytes())); break;
      case 15: graph.initializers.push_back(read_sparse(field.bytes())); break;
    }
    // clang-format on
  }
  return graph;
}

OpsetProto read_opset(std::string_view message) {
  OpsetProto opset;
  for (WireFields field(message); field.next();) {
    if (field.number() == 1) opset.domain = field.bytes();
    if (field.number() == 2) opset.version = field.integer();
  }
  opset.domain = spelled_out(opset.domain);
  return opset;
}

FunctionProto read_function(std::string_view message) {
  FunctionProto function;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 4: function.body.inputs.push_back({field.bytes()}); break;
      case 5: function.body.outputs.push_back({field.bytes()}); break;
      case 7: add_node(function.body, field.bytes(), 0); break;
      case 9: function.opsets.push_back(read_opset(field.bytes())); break;
      case 10: function.domain = field.bytes(); break;
      case 11: function.defaults.push_back(read_attribute(field.bytes(), 0)); break;
      case 13: function.overload = field.bytes(); break;
    }
    // clang-format on
  }
  function.domain = spelled_out(function.domain);
  return function;
}

std::pair<std::string_view, std::string_view> read_string_pair(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for (WireFields field(message); field.next();) {
    if (field.number() == 1) entry.first = field.bytes();
    if (field.number() == 2) entry.second = field.bytes();
  }
  return entry;
}

ModelProto read_model(std::string_view message) {
  ModelProto model;
  for (WireFields field(message); field.next();) {
    // clang-format off
    switch (field.number()) {
      case 1: model.ir_version = field.integer(); break;
      case 2: model.producer_name = field.bytes(); break;
      case 4: model.domain = field.bytes(); break;
      case 5: model.model_version = field.integer(); break;
      case 6: model.doc_string = field.bytes(); break;
      case 7: model.graph = read_graph(field.bytes(), 0); break;
      case 8: model.opsets.push_back(read_opset(field.bytes())); break;
      case 14: model.metadata_props.push_back(read_string_pair(field.bytes())); break;
      case 25: model.functions.push_back(read_function(field.bytes())); break;
    }
    // clang-format on
  }
  return model;
}

// NOLINTEND(bugprone-switch-missing-default-case)

}  // namespace

Names GraphProto::output_names() const {
  Names names;
  for (const ValueInfoProto& output : outputs) names.push_back(output.name);
  return names;
}

ModelProto parse_model(Bytes bytes) {
  return with_wire_errors([&] { return read_model(as_text(bytes)); });
}

TensorProto parse_tensor(Bytes bytes) {
  return with_wire_errors([&] { return read_dense(as_text(bytes)); });
}

uint64_t take_varint(std::string_view& run) {
  const char* next = run.data();
  const uint64_t value =
      with_wire_errors([&] { return protozero::decode_varint(&next, run.data() + run.size()); });
  run.remove_prefix(next - run.data());
  return value;
}

}  // namespace kiln::frontend::onnx
