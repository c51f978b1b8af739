#include "compiler/frontend/onnx/tensor_proto.h"

#include <algorithm>
#include <cstring>

#include "common/base/convert.h"
#include "common/base/integer.h"
#include "compiler/frontend/onnx/model_file.h"

namespace kiln::frontend::onnx {
namespace {

/// A copy gives back its source's pages in steps of this size, so a tensor is never held twice.
constexpr size_t kCopyStep = size_t{8} << 20;

Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

bool is_packed(DType dtype) { return dtype != DType::kBool && bit_width(dtype) < 8; }

size_t stored_size(DType dtype, int64_t count) {
  return is_packed(dtype) ? ceil_div(count * bit_width(dtype), 8) : count * element_size(dtype);
}

/// Owns a tensor that is a view of a file.
struct PageLease {
  explicit PageLease(StoredBytes bytes) : stored(std::move(bytes)) {}
  ~PageLease() { stored.file->release(stored.bytes); }
  PageLease(const PageLease&) = delete;
  PageLease& operator=(const PageLease&) = delete;

  StoredBytes stored;
};

/// Returns the end of what it wrote.
uint8_t* unpack(DType dtype, Bytes source, uint8_t* target, const uint8_t* end) {
  if (dtype == DType::kBool) {
    for (const std::byte byte : source) *target++ = byte == std::byte{0} ? 0 : 1;
  } else if (is_packed(dtype)) {
    const int bits = bit_width(dtype);
    for (const std::byte byte : source) {
      for (int shift = 0; shift < 8 && target != end; shift += bits) {
        *target++ = static_cast<uint8_t>(byte >> shift) & ((1 << bits) - 1);
      }
    }
  } else {
    std::memcpy(target, source.data(), source.size());
    target += source.size();
  }
  return target;
}

Tensor from_stored(DType dtype, const Ints& shape, const StoredBytes& stored) {
  const size_t needed = stored_size(dtype, product(shape));
  if (stored.bytes.size() != needed) {
    fail("it holds {} bytes, but {}{} needs {}", stored.bytes.size(), dtype_name(dtype),
         shape_text(shape), needed);
  }
  const bool is_aligned =
      reinterpret_cast<uintptr_t>(stored.bytes.data()) % element_size(dtype) == 0;
  if (stored.file && needed > 0 && is_aligned && bit_width(dtype) >= 8) {
    return Tensor::view(dtype, shape, stored.bytes.data(), std::make_shared<PageLease>(stored));
  }
  Tensor tensor(dtype, shape);
  auto* next = static_cast<uint8_t*>(tensor.data());
  const uint8_t* end = next + tensor.byte_size();
  for (size_t done = 0; done < needed; done += kCopyStep) {
    const Bytes step = stored.bytes.subspan(done, std::min(kCopyStep, needed - done));
    next = unpack(dtype, step, next, end);
    if (stored.file) stored.file->release(step);
  }
  return tensor;
}

/// The field that holds this type's elements when they are not raw. Null for the varint fields.
const Runs* fixed_width_runs(const TensorProto& proto, DType dtype) {
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return &proto.float_data;
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) return &proto.double_data;
  return nullptr;
}

const Runs& varint_runs(const TensorProto& proto, DType dtype) {
  if (dtype == DType::kUint32 || dtype == DType::kUint64) return proto.uint64_data;
  return dtype == DType::kInt64 ? proto.int64_data : proto.int32_data;
}

/// The bytes that `raw_data` would hold. Each varint is an element's bits, or one packed byte.
std::string as_raw(const TensorProto& proto, DType dtype) {
  std::string raw;
  if (const Runs* runs = fixed_width_runs(proto, dtype)) {
    for (const std::string_view run : *runs) raw += run;
    return raw;
  }
  const size_t width = element_size(dtype);
  for (std::string_view run : varint_runs(proto, dtype)) {
    while (!run.empty()) {
      uint64_t bits = take_varint(run);
      if (dtype == DType::kBool) bits = bits == 0 ? 0 : 1;
      raw.append(reinterpret_cast<const char*>(&bits), width);
    }
  }
  return raw;
}

int64_t checked_count(const Ints& shape) {
  if (shape.size() > kMaxRank) fail("its rank is {}, and the limit is {}", shape.size(), kMaxRank);
  return checked_element_count(shape);
}

Tensor decode_dense(const TensorProto& proto, const std::shared_ptr<const MappedFile>& file,
                    ExternalData* external) {
  const DType dtype = dtype_from_onnx(proto.data_type);
  const int64_t count = checked_count(proto.dims);
  if (proto.is_segment) fail("a tensor that is stored in segments is not supported");
  if (dtype == DType::kString) {
    return Tensor::of_strings(proto.dims, {proto.string_data.begin(), proto.string_data.end()});
  }
  if (proto.is_external) {
    if (!external) {
      fail("its data lies in the file '{}', which only a model that is given by its path can read",
           proto.external.location);
    }
    return from_stored(dtype, proto.dims,
                       external->find(proto.external, stored_size(dtype, count)));
  }
  if (proto.raw_data && !proto.raw_data->empty()) {
    return from_stored(dtype, proto.dims, {as_bytes(*proto.raw_data), file});
  }
  if (const Runs* runs = fixed_width_runs(proto, dtype); runs && runs->size() == 1) {
    return from_stored(dtype, proto.dims, {as_bytes(runs->front()), file});
  }
  return from_stored(dtype, proto.dims, {as_bytes(as_raw(proto, dtype)), nullptr});
}

/// `indices` has a position in the flattened tensor for each value, or a row of coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Ints& shape) {
  const int64_t size = checked_count(shape);
  const Ints bounds = indices.shape().size() == 2 ? shape : Ints{size};
  if (!is_integer(indices.dtype()) || indices.size() != values.size() * std::ssize(bounds)) {
    fail("its {}{} indices do not suit {} values in the shape {}", dtype_name(indices.dtype()),
         shape_text(indices.shape()), values.size(), shape_text(shape));
  }
  Tensor dense(values.dtype(), shape);
  const bool has_strings = values.dtype() == DType::kString;
  if (!has_strings) std::memset(dense.data(), 0, dense.byte_size());

  const Ints coordinates = to_vector<int64_t>(indices);
  const size_t width = element_size(values.dtype());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound) {
        fail("the sparse index {} lies outside the shape {}", *coordinate, shape_text(shape));
      }
      position = position * bound + *coordinate++;
    }
    std::memcpy(static_cast<std::byte*>(dense.data()) + position * width,
                static_cast<const std::byte*>(values.data()) + i * width, width);
  }
  return has_strings ? dense.clone() : dense;
}

}  // namespace

DType dtype_from_onnx(int64_t code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) fail("{} is not the number of an element type", code);
  return *dtype;
}

Tensor decode_tensor(const TensorProto& proto, const std::shared_ptr<const MappedFile>& file,
                     ExternalData* external) {
  Tensor values = decode_dense(proto, file, external);
  if (!proto.sparse_indices) return values;
  const Tensor indices = values.size() == 0 ? Tensor(DType::kInt64, {0})
                                            : decode_dense(*proto.sparse_indices, file, external);
  return densify(values, indices, proto.dense_dims);
}

Tensor read_tensor(Bytes bytes) {
  if (bytes.empty()) fail("the file is empty");
  return with_context([] { return "not a valid ONNX tensor"; },
                      [&] { return decode_tensor(parse_tensor(bytes), nullptr, nullptr); });
}

}  // namespace kiln::frontend::onnx
