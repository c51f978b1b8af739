#include "runtime/core/device.h"

#include <algorithm>

namespace kiln {

void Device::copy_in(void* to, const void* host, size_t bytes) {
  std::copy_n(static_cast<const std::byte*>(host), bytes, static_cast<std::byte*>(to));
}

void Device::copy_out(void* host, const void* from, size_t bytes) {
  Device::copy_in(host, from, bytes);
}

Tensor allocate_on(Device& device, DType dtype, Tensor::Shape shape) {
  if (device.shares_host_memory()) return {dtype, std::move(shape)};
  const std::shared_ptr<std::byte> memory =
      device.allocate(checked_mul(checked_element_count(shape), element_size(dtype)));
  return Tensor::view(dtype, std::move(shape), memory.get(), memory);
}

Tensor to_device(Device& device, const Tensor& on_host) {
  Tensor copy = allocate_on(device, on_host.dtype(), on_host.shape());
  if (copy.size() > 0) device.copy_in(copy.data(), on_host.data(), copy.byte_size());
  return copy;
}

Tensor to_host(Device& device, const TensorView& on_device) {
  if (device.shares_host_memory()) return on_device.clone();
  Tensor copy(on_device.dtype, {on_device.shape.begin(), on_device.shape.end()});
  if (copy.size() > 0) device.copy_out(copy.data(), on_device.data, copy.byte_size());
  return copy;
}

}  // namespace kiln
