#include "provider/onnx_writer.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "common/base/dtype.h"

// The field numbers are those of onnx.proto.

namespace kiln::provider {
namespace {

using protozero::pbf_writer;

namespace model_field {
constexpr int kIrVersion = 1, kGraph = 7, kOpset = 8;
}
namespace opset_field {
constexpr int kDomain = 1, kVersion = 2;
}
namespace graph_field {
constexpr int kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12;
}
namespace node_field {
constexpr int kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7;
}
namespace attribute_field {
constexpr int kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kFloats = 7, kInts = 8,
              kStrings = 9, kType = 20;
}
namespace tensor_field {
constexpr int kDims = 1, kDataType = 2, kName = 8, kRawData = 9;
}
namespace value_field {
constexpr int kName = 1, kType = 2, kTensorType = 1, kElementType = 1, kShape = 2, kDim = 1,
              kDimValue = 1, kDimParam = 2;
}

/// Adds the message even if it is empty, as a scalar's shape is.
void add_message(pbf_writer& parent, int field, FunctionRef<void(pbf_writer&)> write) {
  std::string bytes;
  pbf_writer writer(bytes);
  write(writer);
  parent.add_message(field, bytes);
}

void write_tensor(pbf_writer& writer, const OrtValue* value, bool with_data) {
  const Tensor tensor = view_of(value);
  for (const int64_t size : tensor.shape()) writer.add_int64(tensor_field::kDims, size);
  writer.add_int32(tensor_field::kDataType, static_cast<int>(tensor.dtype()));
  if (!with_data) return;
  writer.add_bytes(tensor_field::kRawData, static_cast<const char*>(tensor.data()),
                   get<size_t>(ort().GetTensorSizeInBytes, value));
}

template <class T>
std::vector<T> read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t bytes = 0;
  // This asks for the size, and fails for want of room.
  ort().ReleaseStatus(ort().ReadOpAttr(attribute, type, nullptr, 0, &bytes));
  std::vector<T> values(bytes / sizeof(T));
  if (bytes > 0) check(ort().ReadOpAttr(attribute, type, values.data(), bytes, &bytes));
  return values;
}

/// Writes its value, and returns the field that has it.
int write_attribute_value(pbf_writer& writer, const OrtOpAttr* attribute) {
  namespace field = attribute_field;
  switch (const auto type = get<OrtOpAttrType>(ort().OpAttr_GetType, attribute)) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_INTS: {
      const int number = type == ORT_OP_ATTR_INT ? field::kInt : field::kInts;
      for (const int64_t x : read_attribute<int64_t>(attribute, type)) writer.add_int64(number, x);
      return number;
    }
    case ORT_OP_ATTR_FLOAT:
    case ORT_OP_ATTR_FLOATS: {
      const int number = type == ORT_OP_ATTR_FLOAT ? field::kFloat : field::kFloats;
      for (const float x : read_attribute<float>(attribute, type)) writer.add_float(number, x);
      return number;
    }
    case ORT_OP_ATTR_STRING: {
      const std::vector<char> text = read_attribute<char>(attribute, type);
      writer.add_string(field::kString, std::string(text.begin(), text.end()));
      return field::kString;
    }
    case ORT_OP_ATTR_STRINGS: {
      const std::vector<char> texts = read_attribute<char>(attribute, type);
      for (auto start = texts.begin(); start < texts.end();) {
        const auto end = std::find(start, texts.end(), '\0');
        writer.add_string(field::kStrings, std::string(start, end));
        start = std::min(end, texts.end() - 1) + 1;
      }
      return field::kStrings;
    }
    case ORT_OP_ATTR_TENSOR: {
      const auto value = owned(get<OrtValue*>(ort().OpAttr_GetTensorAttributeAsOrtValue, attribute),
                               ort().ReleaseValue);
      add_message(writer, field::kTensor,
                  [&](pbf_writer& w) { write_tensor(w, value.get(), true); });
      return field::kTensor;
    }
    default: fail("an attribute has a type that ONNX Runtime does not hand over");
  }
}

void write_node(pbf_writer& writer, const HostNode& node) {
  for (const HostValue* x : node.inputs) writer.add_string(node_field::kInput, x ? x->name : "");
  for (const HostValue* x : node.outputs) writer.add_string(node_field::kOutput, x ? x->name : "");
  writer.add_string(node_field::kName, node.name);
  writer.add_string(node_field::kOpType, node.op_type);
  writer.add_string(node_field::kDomain, node.domain);
  for (const auto* each :
       get_all(ort().Node_GetNumAttributes, ort().Node_GetAttributes, node.node)) {
    if (!each) continue;
    add_message(writer, node_field::kAttribute, [&](pbf_writer& attribute) {
      attribute.add_string(attribute_field::kName, get<const char*>(ort().OpAttr_GetName, each));
      // Each type's number is one less than its field's.
      attribute.add_enum(attribute_field::kType, write_attribute_value(attribute, each) - 1);
    });
  }
}

void write_shape(pbf_writer& writer, const OrtTensorTypeAndShapeInfo* shape) {
  const std::vector<int64_t> sizes = get_all(ort().GetDimensionsCount, ort().GetDimensions, shape);
  const auto names = get_all(ort().GetDimensionsCount, ort().GetSymbolicDimensions, shape);
  for (size_t i = 0; i < sizes.size(); ++i) {
    add_message(writer, value_field::kDim, [&](pbf_writer& dim) {
      if (sizes[i] >= 0) dim.add_int64(value_field::kDimValue, sizes[i]);
      if (sizes[i] < 0 && *names[i]) dim.add_string(value_field::kDimParam, names[i]);
    });
  }
}

/// With no shape, it is a scalar.
void add_input(pbf_writer& graph, const HostValue& value) {
  add_message(graph, graph_field::kInput, [&](pbf_writer& input) {
    input.add_string(value_field::kName, value.name);
    pbf_writer type(input, value_field::kType);
    pbf_writer tensor(type, value_field::kTensorType);
    tensor.add_int32(value_field::kElementType, static_cast<int>(value.dtype.value_or(DType())));
    add_message(tensor, value_field::kShape, [&](pbf_writer& shape) {
      if (value.shape) write_shape(shape, value.shape);
    });
  });
}

void add_output(pbf_writer& graph, const std::string& name) {
  pbf_writer(graph, graph_field::kOutput).add_string(value_field::kName, name);
}

void add_initializer(pbf_writer& graph, const HostValue& value, WrittenModel& model) {
  const Tensor tensor = view_of(value.constant);
  const bool is_packed = bit_width(tensor.dtype()) < 8 && tensor.dtype() != DType::kBool;
  if (!is_packed) model.initializers[value.name] = tensor;
  pbf_writer initializer(graph, graph_field::kInitializer);
  initializer.add_string(tensor_field::kName, value.name);
  write_tensor(initializer, value.constant, is_packed);
}

std::string model_bytes(const std::map<std::string, int64_t>& opsets,
                        FunctionRef<void(pbf_writer&)> write_graph) {
  constexpr int kIrVersion = 10;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(model_field::kIrVersion, kIrVersion);
  for (const auto& [domain, version] : opsets) {
    pbf_writer opset(model, model_field::kOpset);
    opset.add_string(opset_field::kDomain, domain);
    opset.add_int64(opset_field::kVersion, version);
  }
  add_message(model, model_field::kGraph, write_graph);
  return bytes;
}

}  // namespace

WrittenModel write_model(const HostGraph& graph, const Part& part) {
  const std::set<const HostNode*> inside(part.begin(), part.end());
  const auto is_outside = [&](const HostNode* node) { return !inside.contains(node); };
  std::map<std::string, int64_t> opsets;
  for (const HostNode* node : part) opsets[node->domain] = graph.opsets.at(node->domain);

  WrittenModel model;
  model.bytes = model_bytes(opsets, [&](pbf_writer& writer) {
    std::set<const HostValue*> declared;
    for (const HostNode* node : part) {
      with_context([&] { return fmt::format("node '{}' ({})", node->name, node->op_type); },
                   [&] {
                     add_message(writer, graph_field::kNode,
                                 [&](pbf_writer& each) { write_node(each, *node); });
                   });
      for (const HostValue* x : node->inputs) {
        if (!x || !is_outside(x->producer) || !declared.insert(x).second) continue;
        x->constant ? add_initializer(writer, *x, model) : add_input(writer, *x);
      }
      for (const HostValue* x : node->outputs) {
        if (x && (x->is_graph_output || std::ranges::any_of(x->readers, is_outside))) {
          add_output(writer, x->name);
        }
      }
    }
  });
  return model;
}

std::string trivial_model() {
  return model_bytes({{"", 1}}, [](pbf_writer& graph) {
    add_input(graph, {"x", DType::kFloat32});
    add_output(graph, "x");
  });
}

}  // namespace kiln::provider
