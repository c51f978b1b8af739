#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/base/relation.h"
#include "common/base/workspace.h"
#include "common/op_defs/custom.h"
#include "kiln/plugin.h"

// The host's side of a call into a plugin.

namespace kiln {

/// A node's attributes, laid out for C. It refers to the op.
class AttributeTable {
 public:
  /// Has the defaults of any attributes that the operator gained after the op was compiled. Throws
  /// if the two disagree.
  AttributeTable(const Custom& op, const kiln_plugin_operator& definition);
  AttributeTable(const AttributeTable&) = delete;
  AttributeTable& operator=(const AttributeTable&) = delete;

  /// Throws if there is none.
  const kiln_plugin_attribute& find(std::string_view name) const;

 private:
  std::vector<kiln_plugin_attribute> entries_;
  std::vector<std::vector<const char*>> texts_;
};

/// What a shape rule reads and writes.
struct ShapeExchange {
  struct Operand {
    DType dtype;
    Dims shape;
  };
  using Operands = std::vector<std::optional<Operand>>;

  Operands inputs;
  Operands outputs;
  FunctionRef<void(Relation, const Dim&, const Dim&, std::string_view what)> require;
};

/// The tensors of a kernel or a cost. Those that it lacks have the element type 0.
class TensorTable {
 public:
  static size_t size_for(const kiln_plugin_operator& op) {
    return 2 * (op.input_count + op.output_count);
  }
  /// `memory` holds `size_for(op)` tensors, which this clears.
  TensorTable(const kiln_plugin_operator& op, kiln_plugin_tensor* memory);

  /// `role` is such as KILN_PLUGIN_INPUT. Throws if the operator has no such operand.
  kiln_plugin_tensor& at(int32_t role, int64_t index) const;
  void set(int32_t role, int64_t index, DType dtype, IntsView shape, void* data) const;

 private:
  int64_t inputs_;
  int64_t outputs_;
  kiln_plugin_tensor* tensors_;
};

// Each throws if the plugin reports a failure, or misuses the host.

void invoke_shape_rule(const kiln_plugin_operator& op, const AttributeTable& attributes,
                       ShapeExchange& shapes);
/// `kernel` is the operator's `run` or its `gradient`.
void invoke_kernel(const kiln_plugin_operator& op, kiln_plugin_function kernel,
                   const AttributeTable& attributes, const TensorTable& tensors,
                   Workspace& workspace);
double invoke_cost(const kiln_plugin_operator& op, const AttributeTable& attributes,
                   const TensorTable& tensors);

}  // namespace kiln
