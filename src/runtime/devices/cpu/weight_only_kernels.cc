#include "kernels/cpu/weight_only/embedding_bag.h"
#include "kernels/cpu/weight_only/matmul.h"
#include "kernels/portable/embedding.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

void run(const EmbeddingBag& op, KernelCall& call) {
  const portable::Bags bags = portable::read_bags(op, call);
  const TensorView table = call.input(0);
  const TensorView output = call.output(0);
  embedding_bag(op,
                {table.dtype, table.data, call.input(1).size, bags.rows, floats_or_null(call, 2),
                 output.dim(0), bags.begins, bags.ends, output.as<float>()},
                call.workspace());
}

class WeightOnlyMatMulKernel {
 public:
  explicit WeightOnlyMatMulKernel(WeightOnlyMatMul op) : op_(std::move(op)) {
    check_program(op_.epilogue.post);
    if (op_.format.element > WeightOnlyFormat::Element::kNibble || op_.format.block_rows < 1) {
      fail("its weights have an unknown format");
    }
  }

  void operator()(KernelCall& call) const {
    const TensorView a = call.input(0);
    const TensorView c = call.output(0);
    const int64_t n = c.dim(-1);
    const int64_t k = a.dim(-1);
    weight_only_matmul(
        {c.size / n, n, k, a.as<float>(), k, nullptr, c.as<float>(), n,
         epilogue(op_.epilogue, floats_or_null(call, 2), floats_or_null(call, 3), n)},
        op_.format, call.input(1).as<uint8_t>(), call.workspace());
  }

 private:
  WeightOnlyMatMul op_;
};

}  // namespace

struct WeightOnlyKernels {
  static constexpr std::array kEntries = {
      kernel<EmbeddingBag, run>(), prepared_kernel<WeightOnlyMatMul, WeightOnlyMatMulKernel>()};
};

KernelList weight_only_kernels() { return list_of<WeightOnlyKernels>(); }

}  // namespace kiln::cpu
