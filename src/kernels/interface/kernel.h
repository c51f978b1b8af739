#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "common/base/container.h"
#include "common/base/tensor_view.h"
#include "common/base/workspace.h"
#include "common/op_defs/attributes.h"

namespace kiln {

class DeviceQueue;
struct RaggedBatch;

/// One run of one instruction, as its kernel sees it. The op's type rule has been checked, and
/// outputs have their shapes and their memory. A kernel is not called if it has outputs, all of
/// them are empty tensors, and it binds no sizes.
class KernelCall {
 public:
  virtual int input_count() const = 0;
  virtual int output_count() const = 0;
  /// False for an optional input that was left out, and beyond `input_count()`.
  virtual bool has_input(int index) const = 0;
  virtual TensorView input(int index) const = 0;
  virtual TensorView output(int index) const = 0;

  /// The value of a size among the op's attributes.
  virtual int64_t size(const Dim& dim) const = 0;
  Extents sizes(const Dims& dims) const {
    Extents values;
    for (const Dim& dim : dims) values.push_back(size(dim));
    return values;
  }

  /// Gives the values of the op's `UnbackedSymbols`. An op that has any must call this once, and
  /// its outputs exist only afterwards.
  virtual void bind(IntsView values) = 0;

  /// Keeps a new string alive until the request ends, so that a tensor can refer to it.
  virtual std::string_view keep(std::string text) = 0;

  /// Runs one of the instruction's regions. The results may be views of the arguments or of the
  /// region's own memory, so they last only until it runs again, and cannot be its next arguments.
  virtual std::span<const TensorView> run_region(int index,
                                                 std::span<const TensorView> arguments) = 0;

  virtual Workspace& workspace() const = 0;

  /// The context's own. Null on the host.
  virtual DeviceQueue* queue() const { return nullptr; }

  /// Null unless the run is a generator's.
  virtual const RaggedBatch* ragged_batch() const { return nullptr; }

 protected:
  ~KernelCall() = default;
};

/// An instruction that is ready to run. Several requests may call it at once.
using Kernel = std::function<void(KernelCall&)>;

/// What is known of an instruction when its kernel is chosen.
struct KernelQuery {
  std::string_view op;
  const Attributes& attributes;
  /// Null for an input that was left out.
  std::vector<std::optional<DType>> input_types;

  std::optional<DType> input(size_t index) const {
    return index < input_types.size() ? input_types[index] : std::nullopt;
  }
};

struct KernelEntry {
  using Accepts = bool (*)(const KernelQuery&);

  std::string_view op;
  OpSchema (*schema)();
  Kernel (*prepare)(const Attributes&);
  /// Null if the kernel takes every form of its op.
  Accepts accepts = nullptr;
  /// Its `LinkedKernel`, if it comes from `list_of`.
  const std::type_info* link = nullptr;
};

using KernelList = std::vector<KernelEntry>;

/// The entry for a kernel that is a plain function.
template <class Op, void (*run)(const Op&, KernelCall&)>
constexpr KernelEntry kernel(KernelEntry::Accepts accepts = nullptr) {
  const auto prepare = [](const Attributes& attributes) -> Kernel {
    return [op = from_attributes<Op>(attributes)](KernelCall& call) { run(op, call); };
  };
  return {Op::kName, schema_of<Op>, prepare, accepts};
}

/// The entry for a kernel that builds tables when the package loads: `Prepared` is constructed
/// from the op, and has a const `operator()(KernelCall&)`.
template <class Op, class Prepared>
constexpr KernelEntry prepared_kernel(KernelEntry::Accepts accepts = nullptr) {
  const auto prepare = [](const Attributes& attributes) -> Kernel {
    return Prepared(from_attributes<Op>(attributes));
  };
  return {Op::kName, schema_of<Op>, prepare, accepts};
}

/// Gives an entry a symbol of its own, so that a bundle can link it without the rest of its family.
template <class Family, size_t kIndex>
struct LinkedKernel {
  [[gnu::used]] static constexpr KernelEntry kEntry = Family::kEntries[kIndex];

  static KernelEntry listed() {
    return {kEntry.op, kEntry.schema, kEntry.prepare, kEntry.accepts, &typeid(LinkedKernel)};
  }
};

/// `Family::kEntries` is an array of entries. The family must not be in an unnamed namespace.
template <class Family>
KernelList list_of() {
  return []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return KernelList{LinkedKernel<Family, kIndices>::listed()...};
  }(std::make_index_sequence<Family::kEntries.size()>());
}

inline KernelList join(std::initializer_list<KernelList> lists) {
  KernelList all;
  for (const KernelList& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// The first entry that accepts the instruction, or null.
inline const KernelEntry* choose_kernel(const KernelList& kernels, const KernelQuery& query) {
  for (const KernelEntry& entry : kernels) {
    if (entry.op == query.op && (!entry.accepts || entry.accepts(query))) return &entry;
  }
  return nullptr;
}

/// Null if the list has none for `op`.
inline const KernelEntry* find_kernel(const KernelList& kernels, std::string_view op) {
  for (const KernelEntry& entry : kernels) {
    if (entry.op == op) return &entry;
  }
  return nullptr;
}

}  // namespace kiln
