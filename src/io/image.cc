#include "io/image.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

#include <limits>
#include <memory>

#include "base/convert.h"
#include "base/shape.h"

namespace kiln::io {
namespace {

/// Where an input has its rows, and the columns that follow them.
struct ImageLayout {
  int channels;
  bool channels_first;
  size_t row_axis;
};

ImageLayout layout_of(const std::vector<Axis>& shape) {
  const auto counts_channels = [&](size_t axis) {
    return shape[axis].size == 1 || shape[axis].size == 3 || shape[axis].size == 4;
  };
  const size_t rank = shape.size();
  if (rank == 3 || rank == 4) {
    if (counts_channels(rank - 3)) {
      return {static_cast<int>(shape[rank - 3].size), true, rank - 2};
    }
    if (counts_channels(rank - 1)) return {static_cast<int>(shape.back().size), false, rank - 3};
  }
  fail("an image needs an input of 3 or 4 axes with 1, 3 or 4 channels before or after its pixels");
}

float for_channel(const std::vector<float>& values, int channel) {
  return values[values.size() == 1 ? 0 : channel];
}

void check_options(const ImageOptions& options, int channels, DType dtype) {
  for (const std::vector<float>* values : {&options.mean, &options.stddev}) {
    if (values->size() != 1 && std::ssize(*values) != channels) {
      fail("the input has {} channels, but {} means or deviations were given", channels,
           values->size());
    }
  }
  for (int channel = 0; channel < channels; ++channel) {
    const float stddev = for_channel(options.stddev, channel);
    if (stddev == 0) fail("an image's standard deviation cannot be 0");
    const bool is_scaled =
        options.white != 1 || stddev != 1 || for_channel(options.mean, channel) != 0;
    if (dtype == DType::kUint8 && is_scaled) fail("a uint8 input takes its pixels as they are");
  }
}

}  // namespace

Tensor parse_image(Bytes file, const Anchor& input, const ImageOptions& options) {
  if (input.dtype != DType::kUint8 && !is_float(input.dtype)) {
    fail("an image cannot feed an input of type {}", dtype_name(input.dtype));
  }
  const ImageLayout layout = layout_of(input.shape);
  check_options(options, layout.channels, input.dtype);
  if (file.empty()) fail("the file is empty");
  if (file.size() > std::numeric_limits<int>::max()) fail("an image cannot exceed 2 GiB");

  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                            static_cast<int>(file.size()), &width, &height, nullptr,
                            layout.channels),
      stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail("it is not a whole PNG or JPEG image ({})", reason ? reason : "cannot decode it");
  }

  Ints shape(input.shape.size(), 1);
  shape[layout.channels_first ? layout.row_axis - 1 : layout.row_axis + 2] = layout.channels;
  shape[layout.row_axis] = height;
  shape[layout.row_axis + 1] = width;
  for (const size_t axis : {layout.row_axis, layout.row_axis + 1}) {
    const int64_t wanted = input.shape[axis].size;
    if (wanted != Axis::kDynamic && wanted != shape[axis]) {
      fail("the image is {} pixels {}, but the input takes {}; resize it first", shape[axis],
           axis == layout.row_axis ? "high" : "wide", wanted);
    }
  }

  Tensor tensor(DType::kFloat32, shape);
  const std::span<float> values = tensor.elements<float>();
  const int64_t area = int64_t{width} * height;
  for (int channel = 0; channel < layout.channels; ++channel) {
    const float white = input.dtype == DType::kUint8 ? 255 : options.white;
    const float mean = for_channel(options.mean, channel);
    const float stddev = for_channel(options.stddev, channel);
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      const int64_t source = pixel * layout.channels + channel;
      values[layout.channels_first ? channel * area + pixel : source] =
          (pixels.get()[source] * white / 255 - mean) / stddev;
    }
  }
  return converted(tensor, input.dtype);
}

}  // namespace kiln::io
