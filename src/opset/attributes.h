#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/dim.h"

// An op is a struct with a unique `kName` and a `fields(visit)` that names each member. From that
// it is printed, compared, stored in packages and handed to its kernel. A member may be a number,
// an enum, a string, a `Dim`, `NewSizes`, a struct with `fields`, or a vector of one of these.
// An op may also declare:
//   kHasEffects = true  It is never folded, merged or removed.
//   kInPlace = {0, 1}   Its kernels allow output 0 to share memory with one of these inputs, if
//                       that is as large. `kAnyInput` stands for all.

namespace kiln {

inline constexpr int kAnyInput = -1;

/// Fresh symbols, for sizes that an op learns only as it runs. Its kernel gives their values to
/// `KernelCall::bind`, in this order. An op has at most one such member.
struct NewSizes {
  Dims symbols;
  bool operator==(const NewSizes&) const = default;
};

struct Attribute {
  /// The members of nested structs have dotted names.
  std::string name;
  /// A scalar is a vector of one.
  std::variant<Ints, std::vector<double>, std::vector<std::string>, Dims, NewSizes> value;
};

using Attributes = std::vector<Attribute>;

/// Moves an op's members to or from `Attributes`. Reading leaves a member at its default if the
/// attribute is absent, so an op can gain members without outdating any package.
class AttributeVisitor {
 public:
  static AttributeVisitor writing_to(Attributes& target) { return {nullptr, &target}; }
  static AttributeVisitor reading_from(const Attributes& source) { return {&source, nullptr}; }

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
  void operator()(std::string_view name, NewSizes& values);

  template <class T>
  void operator()(std::string_view name, T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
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
    for (size_t i = 0; i < items.size(); ++i) (*this)(std::to_string(i), items[i]);
    prefix_.resize(outer);
  }

 private:
  AttributeVisitor(const Attributes* source, Attributes* target)
      : source_(source), target_(target) {}

  template <class Values>
  void visit_vector(std::string_view name, Values& values);
  template <class T>
  void visit_scalar(std::string_view name, T& value);
  size_t visit_length(std::string_view name, size_t length);
  size_t enter(std::string_view name);

  const Attributes* source_;
  Attributes* target_;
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
Op from_attributes([[maybe_unused]] const Attributes& attributes) {
  Op op;
  if constexpr (!std::is_empty_v<Op>) {
    auto visit = AttributeVisitor::reading_from(attributes);
    op.fields(visit);
  }
  return op;
}

/// Calls `visit` on each size in the attributes, but not on `NewSizes`.
void for_each_dim(Attributes& attributes, FunctionRef<void(Dim&)> visit);

}  // namespace kiln
