#include "compiler/passes/evaluate.h"

#include <algorithm>
#include <deque>
#include "common/base/memory.h"

namespace kiln {
namespace {

class FoldCall final : public KernelCall {
 public:
  FoldCall(Node& node, const std::vector<const Tensor*>& inputs, int64_t max_elements,
           std::optional<DType> result_dtype)
      : node_(node), inputs_(inputs), max_elements_(max_elements), result_dtype_(result_dtype) {}

  int input_count() const override { return static_cast<int>(inputs_.size()); }
  int output_count() const override { return node_.output_count(); }
  bool has_input(int index) const override { return index < input_count() && inputs_[index]; }
  TensorView input(int index) const override { return view_of(*inputs_.at(index)); }
  TensorView output(int index) const override { return view_of(outputs.at(index)); }
  int64_t size(const Dim& dim) const override { return dim.offset(); }
  Workspace& workspace() const override { return workspace_; }
  std::string_view keep(std::string text) override {
    return strings_.emplace_back(std::move(text));
  }

  void bind(IntsView values) override {
    bound.assign(values.begin(), values.end());
    if (!values.empty() && !allocate_outputs()) fail("the results are too large to fold");
  }

  std::span<const TensorView> run_region(int /*index*/,
                                         std::span<const TensorView> /*arguments*/) override {
    fail("regions are not folded");
  }

  /// Returns false if a shape is unknown or too large.
  bool allocate_outputs() {
    const auto bound_value = [&](int id) -> std::optional<Dim> {
      for (size_t i = 0; i < bound.size(); ++i) {
        if (node_.new_sizes()[i].symbol_id() == id) return bound[i];
      }
      return std::nullopt;
    };
    for (const Value output : node_.outputs()) {
      Dims dims = output.shape();
      for (Dim& dim : dims) dim = dim.substitute(bound_value);
      const std::optional<Ints> shape = to_ints(dims);
      if (!shape || checked_element_count(*shape) > max_elements_) return false;
      outputs.emplace_back(result_dtype_.value_or(output.dtype()), *shape);
    }
    return true;
  }

  std::vector<Tensor> outputs;
  Ints bound;

 private:
  Node& node_;
  const std::vector<const Tensor*>& inputs_;
  int64_t max_elements_;
  std::optional<DType> result_dtype_;
  ThreadPool pool_{1};
  mutable Workspace workspace_{pool_};
  std::deque<std::string> strings_;
};

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const KernelList& kernels, Node& node,
                                            const std::vector<const Tensor*>& inputs,
                                            int64_t max_elements,
                                            std::optional<DType> result_dtype) {
  const KernelEntry* entry = find_kernel(kernels, node.op().name());
  const auto is_tensor = [](Value value) { return value.type().is_tensor(); };
  if (!entry || node.op().has_effects() || !node.regions().empty() || node.output_count() == 0 ||
      !std::ranges::all_of(node.outputs(), is_tensor)) {
    return std::nullopt;
  }
  SizeFacts& facts = node.graph().facts();
  Attributes attributes = node.op().attributes();
  bool is_fixed = true;
  for_each_dim(attributes, [&](Dim& dim) { is_fixed &= (dim = facts.resolve(dim)).is_constant(); });
  if (!is_fixed) return std::nullopt;

  FoldCall call(node, inputs, max_elements, result_dtype);
  try {
    const bool binds = !node.new_sizes().empty();
    if (!binds && !call.allocate_outputs()) return std::nullopt;
    if (binds || std::ranges::any_of(call.outputs, &Tensor::size)) entry->prepare(attributes)(call);
  } catch (const OutOfMemory&) {
    // As an `Error`, it could be taken for a reason why a branch does not type-check.
    throw std::bad_alloc();
  } catch (const Error&) {
    return std::nullopt;
  }
  for (size_t i = 0; i < call.bound.size(); ++i)
    facts.learn_equal(node.new_sizes()[i], call.bound[i]);
  for (Tensor& output : call.outputs) {
    if (output.dtype() == DType::kString) output = output.clone();
  }
  return std::move(call.outputs);
}

}  // namespace kiln
