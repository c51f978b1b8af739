#include "common/op_defs/cpu/int8.h"
#include "common/op_defs/quantize.h"
#include "kernels/cpu/int8/arrays.h"
#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/matmul.h"
#include "kernels/cpu/int8/pool.h"
#include "kernels/cpu/weight_packers.h"
#include "kernels/portable/fallbacks.h"
#include "runtime/devices/cpu/image_geometry.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

using enum IntegerLayer::Input;

ActivationScale byte_scale(const QuantParams& unit) {
  return {unit.scale, static_cast<int32_t>(unit.zero_point)};
}

/// From an optional scalar scale, and an optional zero point in the input after it.
ActivationScale byte_scale(const KernelCall& call, int index) {
  const auto* scale = elements_or_null<float>(call, index);
  const auto* zero_point = elements_or_null<uint8_t>(call, index + 1);
  return {scale ? *scale : 1, zero_point ? *zero_point : 0};
}

IntegerEpilogue describe_epilogue(const IntegerLayer& op, const KernelCall& call) {
  const TensorView y = call.output(0);
  IntegerEpilogue epilogue;
  if (op.to == DType::kInt32) {
    epilogue.sums = y.as<int32_t>();
  } else if (op.to == DType::kFloat32) {
    epilogue.floats = y.as<float>();
  } else {
    epilogue.bytes = y.as<uint8_t>();
  }
  epilogue.output_stride = epilogue.residual_stride = y.dim(-1);
  epilogue.integer_bias = elements_or_null<int32_t>(call, kIntegerBias);
  epilogue.weight_scales = floats_or_null(call, kWeightScales);
  epilogue.weight_scale_count = epilogue.weight_scales ? call.input(kWeightScales).size : 0;
  epilogue.bias = floats_or_null(call, kBias);
  if (call.has_input(kResidual) && call.input(kResidual).dtype == DType::kUint8) {
    epilogue.byte_residual = call.input(kResidual).as<uint8_t>();
  } else {
    epilogue.float_residual = floats_or_null(call, kResidual);
  }
  epilogue.residual_scale = byte_scale(op.residual_unit);
  epilogue.lo = op.epilogue.low;
  epilogue.hi = op.epilogue.high;
  epilogue.post = op.epilogue.post.steps.empty() ? nullptr : &op.epilogue.post;
  epilogue.output_scale = byte_scale(op.output_unit);
  epilogue.table = elements_or_null<uint8_t>(call, kTable);
  return epilogue;
}

void run(const PackedIntegerMatMul& op, KernelCall& call) {
  const TensorView a = call.input(kX);
  const TensorView c = call.output(0);
  IntegerMatmul gemm{.m = c.size / c.dim(-1),
                     .n = c.dim(-1),
                     .k = a.dim(-1),
                     .a = a.as<uint8_t>(),
                     .a_stride = a.dim(-1),
                     .packed_b = call.input(kPacked).as<std::byte>(),
                     .epilogue = describe_epilogue(op, call)};
  if (call.has_input(kScale) && call.input(kScale).rank() > 0) {
    gemm.row_scales = call.input(kScale).as<float>();
    gemm.row_zero_points = call.input(kZeroPoint).as<uint8_t>();
  } else {
    gemm.a_scale = byte_scale(call, kScale);
  }
  integer_matmul(gemm, call.workspace());
}

void run(const PackedIntegerConv& op, KernelCall& call) {
  const TensorView x = call.input(kX);
  const TensorView y = call.output(0);
  integer_convolve(
      {.filter = conv_filter(op.format),
       .packed_filter = call.input(kPacked).as<std::byte>(),
       .batch = y.dim(0),
       .input_size = op.planar_input ? Extent{x.dim(2), x.dim(3)} : image_size(x.shape),
       .output_size = image_size(y.shape),
       .padding = {call.size(op.padding.at(0)), call.size(op.padding.at(1))},
       .input = op.planar_input ? nullptr : x.as<uint8_t>(),
       .input_stride = op.format.input_channels,
       .planar_input = op.planar_input ? x.as<float>() : nullptr,
       .input_scale = byte_scale(call, kScale),
       .epilogue = describe_epilogue(op, call)},
      call.workspace());
}

void run(const QuantizeRows& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  quantize_rows(x.as<float>(), call.output(1).size, x.dim(-1), call.output(0).as<uint8_t>(),
                call.output(1).as<float>(), call.output(2).as<uint8_t>(), call.workspace());
}

void run(const QuantizedAdd& op, KernelCall& call) {
  const TensorView y = call.output(0);
  quantized_add(
      {y.size, call.input(0).as<uint8_t>(), byte_scale(op.a_unit), call.input(1).as<uint8_t>(),
       byte_scale(op.b_unit), op.low, op.high, y.as<uint8_t>(), byte_scale(op.output_unit)},
      call.workspace());
}

void run(const QuantizedLut& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  look_up_bytes(x.as<uint8_t>(), x.size, call.input(1).as<uint8_t>(), call.output(0).as<uint8_t>(),
                call.workspace());
}

void run(const QuantizedMean& op, KernelCall& call) {
  const TensorView x = call.input(0);
  quantized_global_average_pool(x.as<uint8_t>(), x.dim(0), x.size_between(1, x.rank() - 1),
                                x.dim(-1), byte_scale(op.unit), call.output(0).as<float>(),
                                call.workspace());
}

void pool_bytes(const Pool& op, KernelCall& call) {
  const TensorView x = call.input(0);
  max_pool_bytes(describe_pool(op, call, image_size(x.shape)), x.as<uint8_t>(),
                 call.output(0).as<uint8_t>(), call.workspace());
}

bool is_tuned_byte_pool(const Pool& op) { return is_tuned_pool(op) && op.fn == Pool::Fn::kMax; }

void quantize_tensor(KernelCall& call) {
  const TensorView x = call.input(0);
  quantize_bytes(x.as<float>(), x.size, byte_scale(call, 1), call.output(0).as<uint8_t>(),
                 call.workspace());
}

void dequantize_tensor(KernelCall& call) {
  const TensorView x = call.input(0);
  dequantize_bytes(x.as<uint8_t>(), x.size, byte_scale(call, 1), call.output(0).as<float>(),
                   call.workspace());
}

bool has_one_scale(const KernelCall& call) { return call.input(1).rank() == 0; }

void run(const Quantize& op, KernelCall& call) {
  has_one_scale(call) ? quantize_tensor(call) : portable::quantize(op, call);
}

void run(const Dequantize& op, KernelCall& call) {
  has_one_scale(call) ? dequantize_tensor(call) : portable::dequantize(op, call);
}

bool makes_bytes(const Quantize& op) { return op.to == DType::kUint8; }

bool dequantizes_bytes(const KernelQuery& query) {
  return query.input(0) == DType::kUint8 && query.input(1) == DType::kFloat32;
}

}  // namespace

struct IntegerKernels {
  static constexpr std::array kEntries = {
      epilogue_kernel<PackedIntegerMatMul, run>(),
      epilogue_kernel<PackedIntegerConv, run>(),
      kernel<QuantizeRows, run>(),
      kernel<QuantizedAdd, run>(),
      kernel<QuantizedLut, run>(),
      kernel<QuantizedMean, run>(),
      kernel<Pool, pool_bytes>(reads<DType::kUint8, Pool, is_tuned_byte_pool>),
      kernel<Quantize, run>(reads<DType::kFloat32, Quantize, makes_bytes>),
      kernel<Dequantize, run>(dequantizes_bytes),
  };
};

KernelList integer_kernels() { return list_of<IntegerKernels>(); }

}  // namespace kiln::cpu
