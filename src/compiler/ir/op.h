#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/op_defs/attributes.h"
#include "compiler/ir/type.h"

namespace kiln {

class TypeRules;
class Value;
using Values = std::vector<Value>;

/// Its address identifies the op type `T`.
template <class T>
inline constexpr char kOpTag = 0;

/// Any op, as a node holds it. Beside its struct (see `common/op_defs/attributes.h`), an op `T` has
///   Types infer(const T&, TypeRules&);             its type rule
///   Value decompose(const T&, const Values&);      optionally, the same in simpler ops
class Op {
 public:
  template <class T>
    requires requires { T::kName; }
  Op(T op) : info_(&kInfo<T>), data_(std::make_shared<const T>(std::move(op))) {}

  /// Null if this is another op.
  template <class T>
  const T* as() const {
    return tag() == &kOpTag<T> ? static_cast<const T*>(data_.get()) : nullptr;
  }

  template <class... Ops>
  bool is_any() const {
    return (as<Ops>() || ...);
  }

  const char* tag() const { return info_->tag; }
  std::string_view name() const { return info_->name; }
  bool has_effects() const { return info_->has_effects; }
  /// Whether output 0 may take the memory of this input.
  bool can_overwrite(int input) const;

  Attributes attributes() const { return info_->attributes(data_.get()); }
  Types result_types(TypeRules& rules) const { return info_->infer(data_.get(), rules); }

  bool has_decomposition() const { return info_->decompose != nullptr; }
  Value decomposed(const Values& inputs) const;

 private:
  struct Info {
    const char* tag;
    std::string_view name;
    bool has_effects;
    std::span<const int> in_place;
    Attributes (*attributes)(const void*);
    Types (*infer)(const void*, TypeRules&);
    void (*decompose)(const void*, const Values&, Value& result);
  };

  template <class T>
  static constexpr Info describe() {
    Info info{&kOpTag<T>, T::kName, false, {}, nullptr, nullptr, nullptr};
    info.attributes = [](const void* op) { return to_attributes(*static_cast<const T*>(op)); };
    info.infer = [](const void* op, TypeRules& rules) {
      return infer(*static_cast<const T*>(op), rules);
    };
    if constexpr (requires { T::kHasEffects; }) info.has_effects = T::kHasEffects;
    if constexpr (requires { T::kInPlace; }) info.in_place = T::kInPlace;
    if constexpr (requires(const T& op, const Values& inputs) { decompose(op, inputs); }) {
      info.decompose = [](const void* op, const Values& inputs, auto& result) {
        result = decompose(*static_cast<const T*>(op), inputs);
      };
    }
    return info;
  }

  template <class T>
  static constexpr Info kInfo = describe<T>();

  const Info* info_;
  std::shared_ptr<const void> data_;
};

}  // namespace kiln
