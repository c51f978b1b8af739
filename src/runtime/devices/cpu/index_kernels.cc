#include <algorithm>
#include <cstring>
#include <numeric>

#include "common/op_defs/index.h"
#include "common/op_defs/shape.h"
#include "common/op_defs/suppression.h"
#include "kernels/cpu/index/extremes.h"
#include "kernels/cpu/index/gather.h"
#include "kernels/cpu/index/ranking.h"
#include "kernels/cpu/index/suppression.h"
#include "kernels/portable/fallbacks.h"
#include "kernels/portable/numeric.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

/// The tuned searches count in 32 bits.
constexpr int64_t kLongestSearch = INT32_MAX;

/// Input 1, as int64.
TensorView wide_indices(KernelCall& call) {
  TensorView indices = call.input(1);
  indices.data = const_cast<int64_t*>(portable::read_as<int64_t>(indices, call));
  indices.dtype = DType::kInt64;
  return indices;
}

void run(const Gather& op, KernelCall& call) {
  gather(call.input(0), wide_indices(call), op.axis, call.output(0), call.workspace());
}

void run(const GatherElements& op, KernelCall& call) {
  gather_elements(call.input(0), wide_indices(call), op.axis, call.output(0), call.workspace());
}

void run(const GatherNd& op, KernelCall& call) {
  gather_nd(call.input(0), wide_indices(call), op.batch_axes, call.output(0), call.workspace());
}

void run(const ScatterElements& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  if (y.data != x.data) std::memcpy(y.data, x.data, y.byte_size());
  scatter_elements(y, wide_indices(call), op.axis, call.input(2));
}

bool replaces(const KernelQuery& query) {
  return from_attributes<ScatterElements>(query.attributes).combine == Combine::kReplace;
}

void run(const NonZero& /*op*/, KernelCall& call) {
  const int64_t count = count_true(call.input(0));
  call.bind({&count, 1});
  non_zero(call.input(0), count, call.output(0).as<int64_t>());
}

void run(const ArgExtreme& op, KernelCall& call) {
  const TensorView x = call.input(0);
  if (x.size == 0 || x.dim(op.axis) > kLongestSearch) return portable::arg_extreme(op, call);
  arg_extreme(around(x, op.axis, op.axis + 1), op.largest, op.last, x.as<float>(),
              call.output(0).as<int64_t>(), call.workspace());
}

void run(const TopK& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  if (x.dim(op.axis) > kLongestSearch) return portable::top_k(op, call);
  top_k(around(x, op.axis, op.axis + 1), y.dim(op.axis), op.largest, x.as<float>(), y.as<int64_t>(),
        call.workspace());
}

void run(const NonMaxSuppression& op, KernelCall& call) {
  const portable::Suppression job(call);
  if (job.box_count > kMaxRanked) return portable::non_max_suppression(op, call);
  auto* taken = call.workspace().scratch<int64_t>(job.rows * job.limit);
  auto* counts = call.workspace().scratch<int64_t>(job.rows);
  suppress(job, op.centered, taken, counts, call.workspace());
  const int64_t total = std::reduce(counts, counts + job.rows);
  call.bind({&total, 1});
  auto* out = call.output(0).as<int64_t>();
  for (int64_t row = 0; row < job.rows; ++row) {
    for (const int64_t box : std::span(taken + row * job.limit, counts[row])) {
      out = std::ranges::copy(std::array{row / job.classes, row % job.classes, box}, out).out;
    }
  }
}

}  // namespace

struct IndexKernels {
  static constexpr std::array kEntries = {
      kernel<Gather, run>(),           kernel<GatherElements, run>(),
      kernel<GatherNd, run>(),         kernel<ScatterElements, run>(replaces),
      kernel<NonZero, run>(),          kernel<ArgExtreme, run>(kReadsFloats),
      kernel<TopK, run>(kReadsFloats), kernel<NonMaxSuppression, run>(),
  };
};

KernelList index_kernels() { return list_of<IndexKernels>(); }

}  // namespace kiln::cpu
