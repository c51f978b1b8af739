#include "kernels/cpu/conv/outliers.h"

#include <algorithm>

#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {

void convolve_marked(ConvParams conv, const float* weights, const bool* marks,
                     Workspace& workspace) {
  constexpr int64_t kMaxRun = 48;
  conv.algorithm = ConvAlgorithm::kDirect;
  const ConvFilter& filter = conv.filter;
  const int64_t pixels = conv.batch * conv.output_size.volume();
  const int64_t outputs = filter.group_outputs();
  const int64_t group_size = packed_direct_size(filter) / filter.groups;
  const WindowMatrix windows(conv, kMaxRun, workspace);
  workspace.parallel_for(ceil_div(pixels, kMaxRun), [&](int64_t task, int worker) {
    const bool* limit = marks + std::min((task + 1) * kMaxRun, pixels);
    for (const bool* next = std::find(marks + task * kMaxRun, limit, true); next != limit;) {
      const IndexRange run = {next - marks, std::find(next, limit, false) - marks};
      for (int64_t group = 0; group < filter.groups; ++group) {
        multiply_block({.rows = run.size(),
                        .columns = outputs,
                        .a = windows.view(group, run, worker),
                        .packed_b = weights + group * group_size,
                        .c = conv.output + run.begin * conv.output_stride + group * outputs,
                        .c_stride = conv.output_stride,
                        .epilogue = conv.epilogue.at(run.begin, group * outputs)});
      }
      next = std::find(marks + run.end, limit, true);
    }
  });
}

}  // namespace kiln::cpu
