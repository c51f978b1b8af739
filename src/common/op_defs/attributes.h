#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "common/base/dim.h"
#include "common/base/enumerators.h"

// An op is a struct with a unique `kName` and a `fields(visit)` that names each member. From that
// it is printed, compared, stored in packages and handed to its kernel. A member may be a number,
// an enum, a string, a `Dim`, `UnbackedSymbols`, a struct with `fields`, or a vector of one of
// these.
//
// Names, defaults and the numbers of enum values are part of the stored format, which may only
// grow: see tests/packages/README.md. Number each new enum value next after the last.
//
// An op may also declare:
//   kHasEffects = true  It is never folded, merged or removed.
//   kInPlace = {0, 1}   Its kernels allow output 0 to share memory with one of these inputs, if
//                       that is as large. `kAnyInput` stands for all.

namespace kiln {

inline constexpr int kAnyInput = -1;

/// Fresh symbols, for sizes that an op learns only as it runs. Its kernel gives their values to
/// `KernelCall::bind`, in this order. An op has at most one such member.
struct UnbackedSymbols {
  Dims symbols;
  bool operator==(const UnbackedSymbols&) const = default;
};

struct Attribute {
  /// The members of nested structs have dotted names.
  std::string name;
  /// A scalar is a vector of one.
  std::variant<Ints, std::vector<double>, std::vector<std::string>, Dims, UnbackedSymbols> value;
};

using Attributes = std::vector<Attribute>;

/// All that a package can store of an op. The items of a list are called "*".
struct OpSchema {
  Attributes defaults;
  /// By attribute.
  std::map<std::string, Enumerators> enums;
};

/// Moves an op's members to or from `Attributes`. Reading leaves a member at its default if the
/// attribute is absent, so an op can gain members without outdating any package.
class AttributeVisitor {
 public:
  static AttributeVisitor writing_to(Attributes& target) { return {nullptr, &target}; }
  static AttributeVisitor reading_from(const Attributes& source) { return {&source, nullptr}; }
  static AttributeVisitor describing(OpSchema& schema) {
    return {nullptr, &schema.defaults, &schema};
  }

  /// Throws if the source has an attribute that no member took: a later release wrote it, and its
  /// instruction would be misread without it.
  void require_all_read() const;

  void operator()(std::string_view name, int64_t& value);
  void operator()(std::string_view name, double& value);
  void operator()(std::string_view name, float& value);
  void operator()(std::string_view name, std::string& value);
  void operator()(std::string_view name, Dim& value);
  void operator()(std::string_view name, Ints& values);
  void operator()(std::string_view name, std::vector<double>& values);
  void operator()(std::string_view name, std::vector<float>& values);
  void operator()(std::string_view name, std::vector<std::string>& values);
  void operator()(std::string_view name, Dims& values);
  void operator()(std::string_view name, UnbackedSymbols& values);

  template <class T>
  void operator()(std::string_view name, T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(visit_enum(name, static_cast<int64_t>(value), kEnumerators<T>));
    } else if constexpr (std::is_integral_v<T>) {
      auto wide = static_cast<int64_t>(value);
      (*this)(name, wide);
      value = static_cast<T>(wide);
    } else {
      const size_t outer = enter(name);
      value.fields(*this);
      prefix_.resize(outer);
    }
  }

  template <class T>
  void operator()(std::string_view name, std::vector<T>& items) {
    items.resize(visit_length(name, items.size()));
    const size_t outer = enter(name);
    for (size_t i = 0; i < items.size(); ++i) (*this)(schema_ ? "*" : std::to_string(i), items[i]);
    prefix_.resize(outer);
  }

 private:
  AttributeVisitor(const Attributes* source, Attributes* target, OpSchema* schema = nullptr)
      : source_(source), target_(target), schema_(schema), is_read_(source ? source->size() : 0) {}

  template <class Values>
  void visit_vector(std::string_view name, Values& values);
  template <class T>
  void visit_scalar(std::string_view name, T& value);
  int64_t visit_enum(std::string_view name, int64_t value, Enumerators known);
  size_t visit_length(std::string_view name, size_t length);
  size_t enter(std::string_view name);

  const Attributes* source_;
  Attributes* target_;
  OpSchema* schema_;
  std::vector<bool> is_read_;
  std::string prefix_;
};

template <class Op>
Attributes to_attributes([[maybe_unused]] Op op) {
  Attributes attributes;
  if constexpr (!std::is_empty_v<Op>) {
    auto visit = AttributeVisitor::writing_to(attributes);
    op.fields(visit);
  }
  return attributes;
}

template <class Op>
Op from_attributes(const Attributes& attributes) {
  Op op;
  auto visit = AttributeVisitor::reading_from(attributes);
  if constexpr (!std::is_empty_v<Op>) op.fields(visit);
  visit.require_all_read();
  return op;
}

template <class Op>
OpSchema schema_of() {
  OpSchema schema;
  if constexpr (!std::is_empty_v<Op>) {
    auto visit = AttributeVisitor::describing(schema);
    Op().fields(visit);
  }
  return schema;
}

/// Calls `visit` on each size in the attributes, but not on `UnbackedSymbols`.
void for_each_dim(Attributes& attributes, FunctionRef<void(Dim&)> visit);

}  // namespace kiln
