#include "kernels/cpu/int8/conv.h"

#include "kernels/cpu/int8/arrays.h"
#include "kernels/cpu/int8/depthwise.h"
#include "kernels/cpu/int8/direct.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/winograd.h"

namespace kiln::cpu {
namespace {

IntegerConv with_quantized_input(IntegerConv conv, Workspace& workspace) {
  const int64_t channels = conv.filter.input_channels, pixels = conv.input_size.area();
  uint8_t* bytes = workspace.scratch<uint8_t>(conv.batch * pixels * channels);
  workspace.parallel_for(conv.batch, [&](int64_t image, int) {
    const int64_t first = image * pixels * channels;
    quantize_planes(conv.planar_input + first, pixels, channels, pixels, conv.input_scale,
                    bytes + first);
  });
  conv.input = bytes;
  conv.input_stride = channels;
  conv.planar_input = nullptr;
  return conv;
}

}  // namespace

void integer_convolve(const IntegerConv& conv, Workspace& workspace) {
  if (conv.batch == 0 || conv.output_size.area() == 0) return;
  if (suits_integer_winograd(conv)) return integer_convolve_winograd(conv, workspace);
  if (!IntegerLayout(conv.filter).is_depthwise) return integer_convolve_direct(conv, {}, workspace);
  integer_convolve_depthwise(conv.planar_input ? with_quantized_input(conv, workspace) : conv,
                             workspace);
}

}  // namespace kiln::cpu
