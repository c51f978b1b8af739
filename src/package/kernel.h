#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/container.h"
#include "base/tensor_view.h"
#include "base/workspace.h"
#include "opset/attributes.h"

namespace kiln {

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

  /// Gives the values of the op's `NewSizes`. An op that has any must call this once, and its
  /// outputs exist only afterwards.
  virtual void bind(IntsView values) = 0;

  /// Keeps a new string alive until the request ends, so that a tensor can refer to it.
  virtual std::string_view keep(std::string text) = 0;

  /// Runs one of the instruction's regions. The results may be views of the arguments or of the
  /// region's own memory, so they last only until it runs again, and cannot be its next arguments.
  virtual std::span<const TensorView> run_region(int index,
                                                 std::span<const TensorView> arguments) = 0;

  virtual Workspace& workspace() const = 0;

 protected:
  ~KernelCall() = default;
};

/// An instruction that is ready to run. Several requests may call it at once.
using Kernel = std::function<void(KernelCall&)>;

struct KernelEntry {
  std::string_view op;
  Kernel (*prepare)(const Attributes&);
};

using KernelList = std::vector<KernelEntry>;

/// The entry for a kernel that is a plain function.
template <class Op, void (*run)(const Op&, KernelCall&)>
KernelEntry kernel() {
  return {Op::kName, [](const Attributes& attributes) -> Kernel {
            return [op = from_attributes<Op>(attributes)](KernelCall& call) { run(op, call); };
          }};
}

/// The entry for a kernel that builds tables when the package loads: `Prepared` is constructed
/// from the op, and has a const `operator()(KernelCall&)`.
template <class Op, class Prepared>
KernelEntry prepared_kernel() {
  return {Op::kName, [](const Attributes& attributes) -> Kernel {
            return Prepared(from_attributes<Op>(attributes));
          }};
}

inline KernelList join(std::initializer_list<KernelList> lists) {
  KernelList all;
  for (const KernelList& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Null if the list has none for `op`.
inline const KernelEntry* find_kernel(const KernelList& kernels, std::string_view op) {
  for (const KernelEntry& entry : kernels) {
    if (entry.op == op) return &entry;
  }
  return nullptr;
}

}  // namespace kiln
