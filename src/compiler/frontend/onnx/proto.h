#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/base/file.h"
#include "common/base/shape.h"

// The parts of ONNX's messages that Kiln reads. Every string is a view of the serialized model.

namespace kiln::frontend::onnx {

using Names = std::vector<std::string_view>;

/// A repeated number field, still encoded. Each run holds whole numbers, end to end.
using Runs = std::vector<std::string_view>;

struct TensorProto {
  struct External {
    std::string_view location;
    std::string_view offset;
    std::string_view length;
  };

  std::string_view name;
  int64_t data_type = 0;
  Ints dims;
  std::optional<std::string_view> raw_data;
  Runs float_data;
  Runs double_data;
  Runs int32_data;
  Runs int64_data;
  Runs uint64_data;
  std::vector<std::string_view> string_data;
  bool is_external = false;
  External external;
  bool is_segment = false;

  /// A sparse tensor is its values, with these two added.
  std::unique_ptr<TensorProto> sparse_indices;
  Ints dense_dims;
};

struct TypeProto {
  enum class Form : uint8_t { kUnknown, kTensor, kSequence, kMap, kOptional };
  struct Dimension {
    int64_t value = -1;
    std::string_view param;
  };

  Form form = Form::kUnknown;
  /// Of a tensor's elements, or of a map's keys.
  int64_t data_type = 0;
  std::optional<std::vector<Dimension>> shape;
  /// What a sequence or an optional holds, or a map's values.
  std::unique_ptr<TypeProto> element;
};

struct ValueInfoProto {
  std::string_view name;
  TypeProto type;
};

struct GraphProto;

struct AttributeProto {
  /// Numbered as in ONNX. A sparse tensor counts as a tensor.
  enum class Form : uint8_t {
    kOther = 0,
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kStrings = 8,
    kType = 13,
  };

  std::string_view name;
  /// In a function: the attribute of the call that this one stands for.
  std::string_view reference;
  Form form = Form::kOther;
  float f = 0;
  int64_t i = 0;
  std::string_view s;
  std::vector<float> floats;
  Ints ints;
  std::vector<std::string_view> strings;
  std::unique_ptr<TensorProto> tensor;
  std::unique_ptr<GraphProto> graph;
  std::unique_ptr<TypeProto> type;
};

struct NodeProto {
  /// The first output's, if the node has none of its own.
  std::string_view name;
  std::string_view op_type;
  /// Never empty: the default domain is spelled out.
  std::string_view domain;
  std::string_view overload;
  /// An empty name stands for one that is left out.
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;
  /// The outer names that its subgraphs read. `order_nodes` fills this in.
  Names captures;
};

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;

  Names output_names() const;
};

struct OpsetProto {
  std::string_view domain;
  int64_t version = 0;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  /// Its inputs and outputs have names only.
  GraphProto body;
  std::vector<AttributeProto> defaults;
  std::vector<OpsetProto> opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::string_view producer_name;
  std::string_view domain;
  std::optional<int64_t> model_version;
  std::string_view doc_string;
  std::vector<std::pair<std::string_view, std::string_view>> metadata_props;
  std::vector<OpsetProto> opsets;
  std::optional<GraphProto> graph;
  std::vector<FunctionProto> functions;
};

/// Thrown for bytes that are not a message.
class WireError : public Error {
 public:
  explicit WireError(bool ends_early)
      : Error(ends_early ? "the data is truncated" : "the data is not in ONNX's format"),
        ends_early(ends_early) {}

  bool ends_early;
};

ModelProto parse_model(Bytes bytes);
TensorProto parse_tensor(Bytes bytes);

/// Takes the first number off a run of varints.
uint64_t take_varint(std::string_view& run);

}  // namespace kiln::frontend::onnx
