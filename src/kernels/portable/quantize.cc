#include "common/op_defs/quantize.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/portable/fallbacks.h"
#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// Arithmetic runs over whole tiles, because compilers vectorize loops of a fixed length.
constexpr int64_t kTileSize = 256;

/// A run of elements, with the scale and the zero point of each.
template <class T>
struct ScaleTile {
  std::array<T, kTileSize> values{};
  std::array<T, kTileSize> scales{};
  std::array<T, kTileSize> zeros{};
};

/// Finds the scale and the zero point of each element of input 0.
template <class T>
class Parameters {
 public:
  Parameters(const Granularity& granularity, KernelCall& call)
      : scales_(read_as<T>(call.input(1), call)),
        zeros_(call.has_input(2) ? read_as<T>(call.input(2), call) : nullptr) {
    const TensorView x = call.input(0);
    if (call.input(1).rank() == 0) {
      inner_ = x.size;
      return;
    }
    length_ = x.dim(granularity.axis);
    inner_ = x.size_between(granularity.axis + 1, x.rank());
    block_size_ = granularity.block_size;
  }

  bool is_per_tensor() const { return length_ == 1 && block_size_ == 0; }

  void fill(int64_t begin, int64_t count, ScaleTile<T>& tile) const {
    for (int64_t done = 0; done < count;) {
      const Run run = run_at(begin + done);
      const int64_t size = std::min(run.size, count - done);
      spread(scales_, run, size, &tile.scales[done]);
      if (zeros_) spread(zeros_, run, size, &tile.zeros[done]);
      done += size;
    }
  }

 private:
  /// Consecutive elements that share the parameter `first`, or else take consecutive ones.
  struct Run {
    int64_t first;
    int64_t size;
    bool shared;
  };

  Run run_at(int64_t element) const {
    const int64_t within = element % inner_;
    const int64_t along = element / inner_ % length_;
    if (block_size_ == 0) {
      return inner_ == 1 ? Run{along, length_ - along, false} : Run{along, inner_ - within, true};
    }
    const int64_t outer = element / inner_ / length_;
    const int64_t block = outer * ceil_div(length_, block_size_) + along / block_size_;
    if (inner_ > 1) return {block * inner_ + within, inner_ - within, false};
    return {block, std::min(block_size_ - along % block_size_, length_ - along), true};
  }

  static void spread(const T* source, const Run& run, int64_t size, T* target) {
    if (run.shared) {
      std::fill_n(target, size, source[run.first]);
    } else {
      std::copy_n(source + run.first, size, target);
    }
  }

  const T* scales_;
  const T* zeros_;
  int64_t length_ = 1;
  int64_t inner_ = 1;
  int64_t block_size_ = 0;
};

template <class Byte, class T>
void load_bytes(const std::byte* source, int64_t count, ScaleTile<T>& tile) {
  std::array<Byte, kTileSize> bytes{};
  std::memcpy(bytes.data(), source, count);
  for (int64_t i = 0; i < kTileSize; ++i) tile.values[i] = bytes[i];
}

template <class T>
void load(const TensorView& x, int64_t begin, int64_t count, ScaleTile<T>& tile) {
  const std::byte* source = x.as<std::byte>() + begin * element_size(x.dtype);
  if (x.dtype == DType::kUint8) return load_bytes<uint8_t>(source, count, tile);
  if (x.dtype == DType::kInt8) return load_bytes<int8_t>(source, count, tile);
  convert_elements(x.dtype, source, dtype_of<T>(), tile.values.data(), count);
}

/// Values bound for an integer type must be within its range.
template <class T>
void store(const ScaleTile<T>& tile, int64_t begin, int64_t count, const TensorView& y,
           bool saturate) {
  std::byte* target = y.as<std::byte>() + begin * element_size(y.dtype);
  if (y.dtype != DType::kUint8 && y.dtype != DType::kInt8) {
    return convert_elements(dtype_of<T>(), tile.values.data(), y.dtype, target, count,
                            {.saturate = saturate});
  }
  std::array<uint8_t, kTileSize> bytes;
  for (int64_t i = 0; i < kTileSize; ++i) bytes[i] = static_cast<int32_t>(tile.values[i]);
  std::memcpy(target, bytes.data(), count);
}

/// Lets `transform` change the values of each tile on their way from input 0 to the output.
template <class T, class Transform>
void transform_tiles(const Granularity& granularity, bool saturate, KernelCall& call,
                     const Transform& transform) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const Parameters<T> parameters(granularity, call);
  ScaleTile<T> tile;
  for (int64_t begin = 0; begin < x.size; begin += kTileSize) {
    const int64_t count = std::min(kTileSize, x.size - begin);
    if (begin == 0 || !parameters.is_per_tensor()) parameters.fill(begin, count, tile);
    load(x, begin, count, tile);
    transform(tile);
    store(tile, begin, count, y, saturate);
  }
}

template <class T>
void round_through(DType narrow, ScaleTile<T>& tile) {
  std::array<float, kTileSize> buffer;
  convert_elements(dtype_of<T>(), tile.values.data(), narrow, buffer.data(), kTileSize);
  convert_elements(narrow, buffer.data(), dtype_of<T>(), tile.values.data(), kTileSize);
}

template <class T>
void round_to_integers(IntegerLimits limits, ScaleTile<T>& tile) {
  // A sum with this has no bits left for a fraction. It rounds every value that is within the
  // limits, and leaves the others beyond them.
  constexpr T kRounder = sizeof(T) == sizeof(float) ? 0x1.8p23 : 0x1.8p52;
  const auto low = static_cast<T>(limits.min);
  const auto high = static_cast<T>(limits.max);
  for (int64_t i = 0; i < kTileSize; ++i) {
    const T value = (tile.values[i] + kRounder) - kRounder + tile.zeros[i];
    const T raised = value > low ? value : low;
    tile.values[i] = raised < high ? raised : high;
  }
}

}  // namespace

void quantize(const Quantize& op, KernelCall& call) {
  const DType precision = call.input(0).dtype;
  const bool has_zero_point = call.has_input(2);
  with_float_type(bit_width(op.to) > 16 ? DType::kFloat64 : precision, [&]<class T>() {
    transform_tiles<T>(op.granularity, op.saturate, call, [&](ScaleTile<T>& tile) {
      for (int64_t i = 0; i < kTileSize; ++i) tile.values[i] /= tile.scales[i];
      if (element_size(precision) < sizeof(T)) round_through(precision, tile);
      if (is_integer(op.to)) {
        round_to_integers(integer_limits(op.to), tile);
      } else if (has_zero_point) {
        for (int64_t i = 0; i < kTileSize; ++i) tile.values[i] += tile.zeros[i];
      }
    });
  });
}

void dequantize(const Dequantize& op, KernelCall& call) {
  const bool is_wide = bit_width(call.input(0).dtype) > 16;
  with_float_type(is_wide ? DType::kFloat64 : call.output(0).dtype, [&]<class T>() {
    transform_tiles<T>(op.granularity, true, call, [](ScaleTile<T>& tile) {
      for (int64_t i = 0; i < kTileSize; ++i) {
        tile.values[i] = (tile.values[i] - tile.zeros[i]) * tile.scales[i];
      }
    });
  });
}

struct QuantizeKernels {
  static constexpr std::array kEntries = {kernel<Quantize, quantize>(),
                                          kernel<Dequantize, dequantize>()};
};

KernelList quantize_kernels() { return list_of<QuantizeKernels>(); }

}  // namespace kiln::portable
