#include "runtime/serving/blocks.h"

#include <algorithm>
#include <cstring>

namespace kiln::serving {
namespace {

/// Copies runs of `run_bytes` along the axes in `shape`. Strides are in bytes.
void copy_runs(const std::byte* source, const int64_t* source_strides, std::byte* target,
               const int64_t* target_strides, IntsView shape, size_t run_bytes) {
  if (shape.empty()) {
    std::memcpy(target, source, run_bytes);
    return;
  }
  for (int64_t i = 0; i < shape[0]; ++i) {
    copy_runs(source + i * *source_strides, source_strides + 1, target + i * *target_strides,
              target_strides + 1, shape.subspan(1), run_bytes);
  }
}

Extents byte_strides(const Tensor& tensor) {
  Extents strides = row_major_strides(tensor.shape());
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(element_size(tensor.dtype()));
  return strides;
}

}  // namespace

void copy_block(const Tensor& source, Tensor& target, IntsView shape, BlockStart start) {
  if (product(shape) == 0) return;
  const Extents from = byte_strides(source);
  const Extents to = byte_strides(target);
  // The axes after this one are whole in both tensors, so with it they form one run.
  size_t inner = shape.size() - 1;
  while (inner > 0 && shape[inner] == source.shape()[inner] &&
         shape[inner] == target.shape()[inner]) {
    --inner;
  }
  copy_runs(static_cast<const std::byte*>(source.data()) + start.source * from[start.axis],
            from.begin(), static_cast<std::byte*>(target.data()) + start.target * to[start.axis],
            to.begin(), shape.first(inner), shape[inner] * from[inner]);
}

void fill(Tensor& target, const Tensor& value) {
  auto* bytes = static_cast<std::byte*>(target.data());
  const size_t size = target.byte_size();
  if (size == 0) return;
  std::memcpy(bytes, value.data(), value.byte_size());
  for (size_t done = value.byte_size(); done < size; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
}

Tensor self_contained(Tensor tensor) {
  return tensor.dtype() == DType::kString ? tensor.clone() : std::move(tensor);
}

}  // namespace kiln::serving
