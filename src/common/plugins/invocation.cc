#include "common/plugins/invocation.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>

#include "common/plugins/definition.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it.
struct kiln_plugin_node {
  const kiln::AttributeTable& attributes;
  /// Each is null where the function that is being called may not use it.
  kiln::ShapeExchange* shapes = nullptr;
  const kiln::TensorTable* tensors = nullptr;
  kiln::Workspace* workspace = nullptr;

  /// What the handles stand for. A function that fails gives 0, which must stay usable.
  kiln::Dims sizes;
  bool is_in_loop = false;
  std::atomic<bool> has_failed = false;
  /// The first. Only the thread that sets `has_failed` writes it.
  std::exception_ptr failure;
};

namespace kiln {
namespace {

using Node = kiln_plugin_node;

/// No exception may cross the plugin's frames, so it waits in the node.
template <class Body>
auto guarded(Node* node, const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    if (!node->has_failed.exchange(true)) node->failure = std::current_exception();
    return decltype(body())();
  }
}

template <class T>
T& available(T* part, std::string_view functions) {
  if (!part) fail("the plugin calls a function that is only for {}", functions);
  return *part;
}

ShapeExchange& shapes_of(Node* node) { return available(node->shapes, "shape rules"); }

Workspace& workspace_outside_loops(Node* node) {
  if (node->is_in_loop) fail("the plugin asks for threads or memory inside a parallel task");
  return available(node->workspace, "kernels");
}

template <class List>
auto& element(List& list, int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(list)) {
    fail("the plugin refers to {} {}, which does not exist", what, index);
  }
  return list[index];
}

const Dims& input_shape(Node* node, int32_t index) {
  const auto& input = element(shapes_of(node).inputs, index, "input");
  if (!input) fail("the plugin asks for the shape of input {}, which was left out", index);
  return input->shape;
}

kiln_plugin_size to_handle(Node* node, Dim size) {
  node->sizes.push_back(std::move(size));
  return static_cast<kiln_plugin_size>(node->sizes.size() - 1);
}

Dim from_handle(Node* node, kiln_plugin_size size) { return element(node->sizes, size, "size"); }

int report_failure(Node* node, const char* message) {
  guarded(node, [&] { fail("{}", message ? message : "the plugin gives no reason"); });
  return 1;
}

const kiln_plugin_attribute* attribute(Node* node, const char* name) {
  return guarded(node, [&] { return &node->attributes.find(name ? name : ""); });
}

int32_t input_dtype(Node* node, int32_t index) {
  return guarded(node, [&] {
    const auto& input = element(shapes_of(node).inputs, index, "input");
    return input ? static_cast<int32_t>(input->dtype) : 0;
  });
}

int32_t input_rank(Node* node, int32_t index) {
  return guarded(node, [&] { return static_cast<int32_t>(input_shape(node, index).size()); });
}

kiln_plugin_size input_size(Node* node, int32_t index, int32_t axis) {
  return guarded(node, [&] {
    const Dims& shape = input_shape(node, index);
    return to_handle(node, shape[normalize_axis(axis, static_cast<int>(shape.size()))]);
  });
}

kiln_plugin_size constant(Node* node, int64_t value) {
  return guarded(node, [&] { return shapes_of(node), to_handle(node, value); });
}

Dim combined(int32_t function, const Dim& a, const Dim& b) {
  switch (function) {
    case KILN_PLUGIN_ADD: return a + b;
    case KILN_PLUGIN_SUBTRACT: return a - b;
    case KILN_PLUGIN_MULTIPLY: return a * b;
    case KILN_PLUGIN_DIVIDE: return floor_div(a, b);
    case KILN_PLUGIN_MIN: return min(a, b);
    case KILN_PLUGIN_MAX: return max(a, b);
    default: fail("the plugin combines sizes with the unknown function {}", function);
  }
}

kiln_plugin_size combine(Node* node, int32_t function, kiln_plugin_size a, kiln_plugin_size b) {
  return guarded(node, [&] {
    return to_handle(node, combined(function, from_handle(node, a), from_handle(node, b)));
  });
}

void require(Node* node, int32_t relation, kiln_plugin_size a, kiln_plugin_size b,
             const char* what) {
  if (node->has_failed) return;
  guarded(node, [&] {
    static constexpr Relation kRelations[] = {Relation::kEqual, Relation::kAtMost};
    shapes_of(node).require(element(kRelations, relation, "relation"), from_handle(node, a),
                            from_handle(node, b), what ? what : "the sizes");
  });
}

void set_output(Node* node, int32_t index, int32_t code, int32_t rank,
                const kiln_plugin_size* shape) {
  guarded(node, [&] {
    auto& output = element(shapes_of(node).outputs, index, "output");
    const std::optional<DType> dtype = dtype_from_code(code);
    if (!dtype) fail("the plugin gives output {} the unknown element type {}", index, code);
    if (rank < 0 || (rank > 0 && !shape)) fail("the plugin gives output {} no shape", index);
    Dims sizes;
    for (const kiln_plugin_size size : std::span(shape, rank))
      sizes.push_back(from_handle(node, size));
    output = ShapeExchange::Operand{*dtype, std::move(sizes)};
  });
}

const kiln_plugin_tensor* tensor(Node* node, int32_t role, int32_t index) {
  return guarded(node, [&] {
    const kiln_plugin_tensor& found = available(node->tensors, "kernels and costs").at(role, index);
    return found.dtype == 0 ? nullptr : &found;
  });
}

int32_t workers(Node* node) {
  return guarded(node, [&] { return available(node->workspace, "kernels").workers(); });
}

void parallel_for(Node* node, int64_t count, void (*task)(void*, int64_t, int32_t), void* context) {
  guarded(node, [&] {
    Workspace& workspace = workspace_outside_loops(node);
    if (count <= 0) return;
    node->is_in_loop = true;
    workspace.parallel_for(count, [&](int64_t index, int worker) {
      if (!node->has_failed.load(std::memory_order_relaxed)) task(context, index, worker);
    });
    node->is_in_loop = false;
  });
}

void* scratch(Node* node, size_t bytes) {
  return guarded(node, [&]() -> void* {
    if (bytes > static_cast<size_t>(kMaxSize)) fail("out of memory: {} bytes needed", bytes);
    return workspace_outside_loops(node).scratch<std::byte>(std::max<int64_t>(bytes, 1));
  });
}

constexpr kiln_plugin_host kHost = {
    report_failure, attribute,  input_dtype, input_rank, input_size,   constant, combine,
    require,        set_output, tensor,      workers,    parallel_for, scratch,
};

void finish(const Node& node, int status) {
  if (node.failure) std::rethrow_exception(node.failure);
  if (status != 0) fail("the plugin reports a failure, with the status {}", status);
}

}  // namespace

AttributeTable::AttributeTable(const Custom& op, const kiln_plugin_operator& definition) {
  for (kiln_plugin_attribute entry : attributes_of(definition)) {
    const auto given = std::ranges::find(op.attributes, entry.name, &CustomAttribute::name);
    if (given == op.attributes.end() ? entry.required != 0 : given->type != entry.type) {
      fail("its attribute '{}' has changed since the package was compiled", entry.name);
    }
    if (given != op.attributes.end()) {
      const auto refer_to = [&](const auto& list) {
        entry.values = list.data(), entry.count = list.size();
      };
      std::vector<const char*>& texts = texts_.emplace_back();
      for (const std::string& text : given->strings) texts.push_back(text.c_str());
      if (entry.type == KILN_PLUGIN_ATTRIBUTE_FLOAT || entry.type == KILN_PLUGIN_ATTRIBUTE_FLOATS) {
        refer_to(given->floats);
      } else if (entry.type == KILN_PLUGIN_ATTRIBUTE_INT ||
                 entry.type == KILN_PLUGIN_ATTRIBUTE_INTS) {
        refer_to(given->ints);
      } else {
        refer_to(texts);
      }
      if (entry.type < KILN_PLUGIN_ATTRIBUTE_FLOATS && entry.count != 1) {
        fail("attribute '{}' must be a single value", entry.name);
      }
    }
    entries_.push_back(entry);
  }
}

const kiln_plugin_attribute& AttributeTable::find(std::string_view name) const {
  for (const kiln_plugin_attribute& entry : entries_) {
    if (entry.name == name) return entry;
  }
  fail("the plugin asks for the attribute '{}', which the operator does not declare", name);
}

TensorTable::TensorTable(const kiln_plugin_operator& op, kiln_plugin_tensor* memory)
    : inputs_(static_cast<int64_t>(op.input_count)),
      outputs_(static_cast<int64_t>(op.output_count)),
      tensors_(memory) {
  std::fill_n(memory, size_for(op), kiln_plugin_tensor{});
}

kiln_plugin_tensor& TensorTable::at(int32_t role, int64_t index) const {
  const std::span<kiln_plugin_tensor> by_role[] = {
      std::span(tensors_, inputs_),
      std::span(tensors_ + inputs_, outputs_),
      std::span(tensors_ + inputs_ + outputs_, inputs_),
      std::span(tensors_ + 2 * inputs_ + outputs_, outputs_),
  };
  const bool is_input = role == KILN_PLUGIN_INPUT || role == KILN_PLUGIN_INPUT_GRADIENT;
  return element(element(by_role, role, "role"), index, is_input ? "input" : "output");
}

void TensorTable::set(int32_t role, int64_t index, DType dtype, IntsView shape, void* data) const {
  at(role, index) = {static_cast<int32_t>(dtype), static_cast<int32_t>(shape.size()), shape.data(),
                     product(shape), data};
}

void invoke_shape_rule(const kiln_plugin_operator& op, const AttributeTable& attributes,
                       ShapeExchange& shapes) {
  Node node{.attributes = attributes, .shapes = &shapes, .sizes = Dims(1)};
  finish(node, op.shapes(&kHost, &node, op.user_data));
}

void invoke_kernel(const kiln_plugin_operator& op, kiln_plugin_function kernel,
                   const AttributeTable& attributes, const TensorTable& tensors,
                   Workspace& workspace) {
  Node node{.attributes = attributes, .tensors = &tensors, .workspace = &workspace};
  finish(node, kernel(&kHost, &node, op.user_data));
}

double invoke_cost(const kiln_plugin_operator& op, const AttributeTable& attributes,
                   const TensorTable& tensors) {
  Node node{.attributes = attributes, .tensors = &tensors};
  const double operations = op.cost(&kHost, &node, op.user_data);
  finish(node, 0);
  if (!std::isfinite(operations) || operations < 0)
    fail("the plugin gives the cost {}", operations);
  return operations;
}

}  // namespace kiln
