#include "compiler/io/image.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb/stb_image.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <new>

#include "common/base/convert.h"
#include "common/base/shape.h"
#include "compiler/io/orientation.h"
#include "compiler/io/picture.h"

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
    if (!is_float(dtype) && is_scaled) {
      fail("a {} input takes its pixels as they are", dtype_name(dtype));
    }
  }
}

/// `load` is the function of stb_image that gives samples of this type.
template <class Sample>
Picture decode_with(Sample* (*load)(const stbi_uc*, int, int*, int*, int*, int),
                    std::span<const stbi_uc> file, int channels) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<Sample, void (*)(void*)> pixels(
      load(file.data(), static_cast<int>(file.size()), &width, &height, nullptr, channels),
      stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    if (reason && std::string_view(reason) == "Out of memory") throw std::bad_alloc();
    fail("it is not a whole PNG or JPEG image ({})", reason ? reason : "cannot decode it");
  }
  return {height,
          width,
          channels,
          {pixels.get(), pixels.get() + int64_t{height} * width * channels},
          std::numeric_limits<Sample>::max()};
}

Picture decode(Bytes file, int channels) {
  if (file.empty()) fail("the file is empty");
  if (file.size() > std::numeric_limits<int>::max()) fail("an image cannot exceed 2 GiB");
  const std::span bytes(reinterpret_cast<const stbi_uc*>(file.data()), file.size());
  const bool is_deep =
      stbi_is_16_bit_from_memory(bytes.data(), static_cast<int>(bytes.size())) != 0;
  return upright(is_deep ? decode_with(stbi_load_16_from_memory, bytes, channels)
                         : decode_with(stbi_load_from_memory, bytes, channels),
                 file);
}

/// The size that `Fit::kCrop` scales to, which keeps the proportions.
PictureSize covering_size(const Picture& picture, PictureSize wanted, int shorter_side) {
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const double scale =
      shorter_side > 0
          ? ratio(shorter_side, std::min(picture.height, picture.width))
          : std::max(ratio(wanted.height, picture.height), ratio(wanted.width, picture.width));
  const auto scaled = [&](int64_t side) {
    return scale < 0 ? side : std::max<int64_t>(std::llround(static_cast<double>(side) * scale), 1);
  };
  return {scaled(picture.height), scaled(picture.width)};
}

/// Either side of `wanted` may be `Axis::kDynamic`.
Picture fitted(Picture picture, PictureSize wanted, const ImageOptions& options) {
  using Fit = ImageOptions::Fit;
  PictureSize scaled{picture.height, picture.width};
  if (options.fit == Fit::kCrop) scaled = covering_size(picture, wanted, options.shorter_side);
  const PictureSize kept{wanted.height == Axis::kDynamic ? scaled.height : wanted.height,
                         wanted.width == Axis::kDynamic ? scaled.width : wanted.width};
  if (options.fit == Fit::kStretch) scaled = kept;

  const auto check = [&](int64_t found, int64_t needed, std::string_view side) {
    if (options.fit == Fit::kExact && found != needed) {
      fail("the image is {} pixels {}, but the input takes {}; resize it first", found, side,
           needed);
    }
    if (found < needed) {
      fail("once resized, the image is {} pixels {}, but the input takes {}", found, side, needed);
    }
  };
  check(scaled.height, kept.height, "high");
  check(scaled.width, kept.width, "wide");
  const bool is_unchanged = scaled == kept && kept == PictureSize{picture.height, picture.width};
  return is_unchanged ? std::move(picture) : scale_and_crop(picture, scaled, kept);
}

}  // namespace

Tensor parse_image(Bytes file, const Anchor& input, const ImageOptions& options) {
  if (input.dtype != DType::kUint8 && input.dtype != DType::kUint16 && !is_float(input.dtype)) {
    fail("an image cannot feed an input of type {}", dtype_name(input.dtype));
  }
  const ImageLayout layout = layout_of(input.shape);
  check_options(options, layout.channels, input.dtype);
  const PictureSize wanted{input.shape[layout.row_axis].size,
                           input.shape[layout.row_axis + 1].size};
  const Picture picture = fitted(decode(file, layout.channels), wanted, options);

  if (input.dtype == DType::kUint8 && picture.white > 255) {
    fail("the image has 16 bits to a channel, which a uint8 input would lose; convert it first");
  }

  Ints shape(input.shape.size(), 1);
  shape[layout.channels_first ? layout.row_axis - 1 : layout.row_axis + 2] = layout.channels;
  shape[layout.row_axis] = picture.height;
  shape[layout.row_axis + 1] = picture.width;

  Tensor tensor(DType::kFloat32, shape);
  const std::span<float> values = tensor.elements<float>();
  const int64_t area = picture.height * picture.width;
  for (int channel = 0; channel < layout.channels; ++channel) {
    // In float64, an integer input's pixels come through exactly.
    const double white = is_float(input.dtype) ? options.white : picture.white;
    const float mean = for_channel(options.mean, channel);
    const float stddev = for_channel(options.stddev, channel);
    const int place = options.bgr && layout.channels >= 3 && channel < 3 ? 2 - channel : channel;
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      values[layout.channels_first ? place * area + pixel : pixel * layout.channels + place] =
          (static_cast<float>(picture.pixels[pixel * layout.channels + channel] * white /
                              picture.white) -
           mean) /
          stddev;
    }
  }
  return converted(tensor, input.dtype);
}

}  // namespace kiln::io
