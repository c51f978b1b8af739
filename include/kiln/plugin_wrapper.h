#pragma once

#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/plugin.h"

// C++20 for writing a plugin, on top of <kiln/plugin.h>, which has the contracts. An operator's
// functions report failure by throwing. examples/plugin shows it in use.

// Hidden, so that two plugins that were built from different releases never share a definition.
#pragma GCC visibility push(hidden)
namespace kiln::plugin {

/// The number of the element type `T`.
template <class T>
inline constexpr int32_t kDType = std::is_same_v<T, float>      ? KILN_PLUGIN_FLOAT32
                                  : std::is_same_v<T, double>   ? KILN_PLUGIN_FLOAT64
                                  : std::is_same_v<T, bool>     ? KILN_PLUGIN_BOOL
                                  : std::is_same_v<T, int8_t>   ? KILN_PLUGIN_INT8
                                  : std::is_same_v<T, uint8_t>  ? KILN_PLUGIN_UINT8
                                  : std::is_same_v<T, int16_t>  ? KILN_PLUGIN_INT16
                                  : std::is_same_v<T, uint16_t> ? KILN_PLUGIN_UINT16
                                  : std::is_same_v<T, int32_t>  ? KILN_PLUGIN_INT32
                                  : std::is_same_v<T, uint32_t> ? KILN_PLUGIN_UINT32
                                  : std::is_same_v<T, int64_t>  ? KILN_PLUGIN_INT64
                                  : std::is_same_v<T, uint64_t> ? KILN_PLUGIN_UINT64
                                                                : 0;

/// The set of these element types.
template <class... T>
inline constexpr uint64_t kTypes = (KILN_PLUGIN_TYPE(kDType<T>) | ...);

/// False for a tensor that the call does not have. Its members then throw.
class Tensor {
 public:
  explicit Tensor(const kiln_plugin_tensor* tensor) : tensor_(tensor) {}
  explicit operator bool() const { return tensor_ != nullptr; }

  const kiln_plugin_tensor& raw() const {
    if (!tensor_) throw std::logic_error("it uses a tensor that was left out, or is not saved");
    return *tensor_;
  }
  int32_t dtype() const { return raw().dtype; }
  std::span<const int64_t> shape() const { return {raw().shape, static_cast<size_t>(raw().rank)}; }
  int64_t size() const { return raw().size; }

  /// Throws if the elements have another type.
  template <class T>
  T* data() const {
    if (dtype() != kDType<std::remove_const_t<T>>) {
      throw std::logic_error("it reads a tensor as the wrong element type");
    }
    return static_cast<T*>(raw().data);
  }

 private:
  const kiln_plugin_tensor* tensor_;
};

/// What each of an operator's functions can see.
class Node {
 public:
  Node(const kiln_plugin_host* host, kiln_plugin_node* node) : host_(host), node_(node) {}

  /// `T` is float, int64_t, std::string, or a vector of one of these.
  template <class T>
  T attribute(const char* name) const {
    if constexpr (std::is_same_v<T, float>) {
      return values<float>(name, KILN_PLUGIN_ATTRIBUTE_FLOAT)[0];
    } else if constexpr (std::is_same_v<T, int64_t>) {
      return values<int64_t>(name, KILN_PLUGIN_ATTRIBUTE_INT)[0];
    } else if constexpr (std::is_same_v<T, std::string>) {
      return values<const char*>(name, KILN_PLUGIN_ATTRIBUTE_STRING)[0];
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      const auto list = values<const char*>(name, KILN_PLUGIN_ATTRIBUTE_STRINGS);
      return T(list.begin(), list.end());
    } else {
      constexpr bool kIsFloats = std::is_same_v<T, std::vector<float>>;
      static_assert(kIsFloats || std::is_same_v<T, std::vector<int64_t>>);
      const auto list = values<typename T::value_type>(
          name, kIsFloats ? KILN_PLUGIN_ATTRIBUTE_FLOATS : KILN_PLUGIN_ATTRIBUTE_INTS);
      return T(list.begin(), list.end());
    }
  }

  /// Calls `body`, and turns what it throws into the call's failure.
  template <class Body>
  int guard(const Body& body) const noexcept {
    try {
      body();
      return 0;
    } catch (const std::exception& error) {
      return host_->fail(node_, error.what());
    } catch (...) {
      return host_->fail(node_, "it threw an exception of an unknown type");
    }
  }

 protected:
  const kiln_plugin_host* host_;
  kiln_plugin_node* node_;

 private:
  template <class T>
  std::span<const T> values(const char* name, int32_t type) const {
    const kiln_plugin_attribute* found = host_->attribute(node_, name);
    if (!found || found->type != type) {
      throw std::logic_error(std::string("it reads attribute '") + name + "' as the wrong type");
    }
    return {static_cast<const T*>(found->values), found->count};
  }
};

/// A size that may be known only when the model runs. Division rounds down.
class Size {
 public:
  friend Size operator+(Size a, Size b) { return a.with(KILN_PLUGIN_ADD, b); }
  friend Size operator-(Size a, Size b) { return a.with(KILN_PLUGIN_SUBTRACT, b); }
  friend Size operator*(Size a, Size b) { return a.with(KILN_PLUGIN_MULTIPLY, b); }
  friend Size operator/(Size a, Size b) { return a.with(KILN_PLUGIN_DIVIDE, b); }
  friend Size min(Size a, Size b) { return a.with(KILN_PLUGIN_MIN, b); }
  friend Size max(Size a, Size b) { return a.with(KILN_PLUGIN_MAX, b); }

 private:
  friend class Shapes;

  Size(const kiln_plugin_host* host, kiln_plugin_node* node, kiln_plugin_size id)
      : host_(host), node_(node), id_(id) {}
  Size with(int32_t function, Size other) const {
    return {host_, node_, host_->combine(node_, function, id_, other.id_)};
  }

  const kiln_plugin_host* host_;
  kiln_plugin_node* node_;
  kiln_plugin_size id_;
};

/// What a shape rule works with.
class Shapes : public Node {
 public:
  using Node::Node;

  bool has_input(int input) const { return dtype(input) != 0; }
  int32_t dtype(int input) const { return host_->input_dtype(node_, input); }
  int rank(int input) const { return host_->input_rank(node_, input); }
  Size size(int input, int axis) const {
    return {host_, node_, host_->input_size(node_, input, axis)};
  }
  std::vector<Size> shape(int input) const {
    std::vector<Size> sizes;
    for (int axis = 0; axis < rank(input); ++axis) sizes.push_back(size(input, axis));
    return sizes;
  }
  Size constant(int64_t value) const { return {host_, node_, host_->constant(node_, value)}; }

  void require_equal(Size a, Size b, const char* what) const {
    host_->require(node_, KILN_PLUGIN_EQUAL, a.id_, b.id_, what);
  }
  void require_at_most(Size a, Size b, const char* what) const {
    host_->require(node_, KILN_PLUGIN_AT_MOST, a.id_, b.id_, what);
  }

  void set_output(int output, int32_t dtype, const std::vector<Size>& shape) const {
    std::vector<kiln_plugin_size> ids;
    ids.reserve(shape.size());
    for (const Size size : shape) ids.push_back(size.id_);
    host_->set_output(node_, output, dtype, static_cast<int32_t>(ids.size()), ids.data());
  }
};

/// What a kernel or a cost works with.
class Call : public Node {
 public:
  using Node::Node;

  Tensor input(int index) const { return tensor(KILN_PLUGIN_INPUT, index); }
  Tensor output(int index) const { return tensor(KILN_PLUGIN_OUTPUT, index); }
  Tensor input_gradient(int index) const { return tensor(KILN_PLUGIN_INPUT_GRADIENT, index); }
  Tensor output_gradient(int index) const { return tensor(KILN_PLUGIN_OUTPUT_GRADIENT, index); }

  int workers() const { return host_->workers(node_); }

  /// Calls `task(index, worker)` for each index below `count`.
  template <class Task>
  void parallel_for(int64_t count, const Task& task) const {
    auto guarded = [&](int64_t index, int worker) { guard([&] { task(index, worker); }); };
    const auto call = [](void* context, int64_t index, int32_t worker) {
      (*static_cast<decltype(guarded)*>(context))(index, worker);
    };
    host_->parallel_for(node_, count, call, &guarded);
  }

  template <class T>
  T* scratch(size_t count) const {
    const size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    void* memory = host_->scratch(node_, bytes);
    if (!memory) throw std::bad_alloc();
    return static_cast<T*>(memory);
  }

 private:
  Tensor tensor(int32_t role, int index) const { return Tensor(host_->tensor(node_, role, index)); }
};

/// An attribute's name and type, and its default unless it is required.
class Attribute {
 public:
  Attribute(const char* name, float value)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_FLOAT, std::vector{value}) {}
  Attribute(const char* name, int64_t value)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_INT, std::vector{value}) {}
  Attribute(const char* name, int value) : Attribute(name, int64_t{value}) {}
  Attribute(const char* name, const char* value)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_STRING, std::vector{value}) {}
  Attribute(const char* name, std::vector<float> values)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_FLOATS, std::move(values)) {}
  Attribute(const char* name, std::vector<int64_t> values)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_INTS, std::move(values)) {}
  Attribute(const char* name, std::vector<const char*> values)
      : Attribute(name, KILN_PLUGIN_ATTRIBUTE_STRINGS, std::move(values)) {}

  /// `type` is such as KILN_PLUGIN_ATTRIBUTE_INTS.
  static Attribute required(const char* name, int32_t type) {
    Attribute attribute(name, type, std::vector<int64_t>());
    attribute.raw_.required = 1;
    return attribute;
  }

  const kiln_plugin_attribute& raw() const { return raw_; }

 private:
  template <class T>
  Attribute(const char* name, int32_t type, std::vector<T> values) {
    const auto held = std::make_shared<const std::vector<T>>(std::move(values));
    raw_ = {name, type, 0, held->data(), held->size()};
    values_ = held;
  }

  kiln_plugin_attribute raw_;
  std::shared_ptr<const void> values_;
};

/// As `kiln_plugin_operator`. Its strings must last, as literals do.
struct Operator {
  const char* domain = nullptr;
  const char* name = nullptr;
  int32_t version = 1;
  std::vector<kiln_plugin_operand> inputs;
  std::vector<kiln_plugin_operand> outputs;
  std::vector<Attribute> attributes = {};
  void (*shapes)(const Shapes&) = nullptr;
  void (*run)(const Call&) = nullptr;
  void (*gradient)(const Call&) = nullptr;
  double (*cost)(const Call&) = nullptr;
};

/// Keep one in a static variable, and return its `entry()` from `kiln_plugin_entry`.
class Plugin {
 public:
  Plugin(const char* name, std::vector<Operator> operators) {
    for (Operator& op : operators) pointers_.push_back(&held_.emplace_back(std::move(op)).raw);
    raw_ = {KILN_PLUGIN_VERSION, name, pointers_.data(), pointers_.size()};
  }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  const kiln_plugin* entry() const { return &raw_; }

 private:
  template <class View, void (*Operator::*kFunction)(const View&)>
  static int call(const kiln_plugin_host* host, kiln_plugin_node* node, void* op) {
    const View view(host, node);
    return view.guard([&] { (static_cast<Operator*>(op)->*kFunction)(view); });
  }

  static double cost(const kiln_plugin_host* host, kiln_plugin_node* node, void* op) {
    const Call view(host, node);
    double operations = 0;
    view.guard([&] { operations = static_cast<Operator*>(op)->cost(view); });
    return operations;
  }

  struct Held {
    explicit Held(Operator given) : op(std::move(given)) {
      for (const Attribute& attribute : op.attributes) attributes.push_back(attribute.raw());
      raw = {.domain = op.domain,
             .name = op.name,
             .version = op.version,
             .inputs = op.inputs.data(),
             .input_count = op.inputs.size(),
             .outputs = op.outputs.data(),
             .output_count = op.outputs.size(),
             .attributes = attributes.data(),
             .attribute_count = attributes.size(),
             .user_data = &op,
             .shapes = op.shapes ? call<Shapes, &Operator::shapes> : nullptr,
             .run = op.run ? call<Call, &Operator::run> : nullptr,
             .gradient = op.gradient ? call<Call, &Operator::gradient> : nullptr,
             .cost = op.cost ? cost : nullptr};
    }

    Operator op;
    std::vector<kiln_plugin_attribute> attributes;
    kiln_plugin_operator raw;
  };

  std::list<Held> held_;
  std::vector<const kiln_plugin_operator*> pointers_;
  kiln_plugin raw_;
};

}  // namespace kiln::plugin
#pragma GCC visibility pop
