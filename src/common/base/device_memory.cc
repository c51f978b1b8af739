#include "common/base/device_memory.h"

#include <algorithm>

#include "common/base/dtype.h"
#include "common/base/error.h"
#include "common/base/integer.h"

namespace kiln {
namespace {

size_t bytes_of(DType dtype, const Tensor::Shape& shape) {
  if (dtype == DType::kString) fail("a GPU cannot hold strings");
  return checked_mul(checked_element_count(shape), element_size(dtype));
}

}  // namespace

DeviceTensor DeviceMemory::allocate_tensor(DType dtype, Tensor::Shape shape) {
  const std::shared_ptr<std::byte> memory = allocate(bytes_of(dtype, shape));
  return {*this, Tensor::view(dtype, std::move(shape), memory.get(), memory), false};
}

DeviceTensor DeviceMemory::borrow_tensor(DType dtype, Tensor::Shape shape, DeviceHandle handle,
                                         std::shared_ptr<const void> owner) {
  const size_t bytes = bytes_of(dtype, shape);
  if (bytes == 0) return allocate_tensor(dtype, std::move(shape));
  if (!handle.memory) fail("its address on the device is null");
  const auto both = std::make_shared<std::pair<decltype(owner), std::shared_ptr<std::byte>>>(
      std::move(owner), borrow(handle, bytes));
  if (reinterpret_cast<uintptr_t>(both->second.get()) % std::min<size_t>(element_size(dtype), 8)) {
    fail("its address on the device is not aligned for {}", dtype_name(dtype));
  }
  return {*this, Tensor::view(dtype, std::move(shape), both->second.get(), both), true};
}

const std::string& DeviceTensor::device() const { return memory_->name(); }

DeviceHandle DeviceTensor::handle() const {
  if (is_view_) {
    const std::unique_ptr<DeviceQueue> queue = memory_->open_queue();
    queue->follow_imports();
    queue->wait();
  }
  return memory_->lend(placed_.data(), !is_view_);
}

Tensor DeviceTensor::to_host() const { return copy_to(nullptr, *this).tensor(); }

void DeviceTensor::assign(const Tensor& values) {
  if (values.dtype() != dtype() || values.shape() != shape()) {
    fail("the tensor is {}{}, but its new values are {}{}", dtype_name(dtype()),
         shape_text(shape()), dtype_name(values.dtype()), shape_text(values.shape()));
  }
  copy_elements(values, *this);
}

DeviceTensor DeviceTensor::reshaped(Tensor::Shape shape) const {
  return {*memory_, placed_.reshaped(std::move(shape)), is_view_};
}

Datum allocate_in(DeviceMemory* memory, DType dtype, IntsView shape) {
  Tensor::Shape sizes(shape.begin(), shape.end());
  if (memory) return memory->allocate_tensor(dtype, std::move(sizes));
  return Tensor(dtype, std::move(sizes));
}

Datum reshaped(const Datum& datum, IntsView shape) {
  Tensor::Shape sizes(shape.begin(), shape.end());
  if (datum.is_on_device()) return datum.device_tensor().reshaped(std::move(sizes));
  return datum.tensor().reshaped(std::move(sizes));
}

void copy_elements(const Datum& from, const Datum& to) {
  DeviceMemory* const source = memory_of(from);
  DeviceMemory* const target = memory_of(to);
  const TensorView x = elements_of(from), y = elements_of(to);
  if (x.size == 0 || (source == target && x.data == y.data)) return;
  if (!x.data) fail("a tensor has no data");
  if (source && target && source != target) return copy_elements(on_host(from), to);
  if (!source && !target) {
    std::copy_n(x.as<std::byte>(), x.byte_size(), y.as<std::byte>());
    return;
  }
  const std::unique_ptr<DeviceQueue> queue = (source ? source : target)->open_queue();
  if (is_imported(from) || is_imported(to)) queue->follow_imports();
  const auto move = !source   ? &DeviceQueue::write
                    : !target ? &DeviceQueue::read
                              : &DeviceQueue::copy;
  (*queue.*move)(y.data, x.data, x.byte_size());
  queue->wait();
}

Datum copy_to(DeviceMemory* memory, const Datum& datum) {
  if (!memory && !datum.is_on_device()) return datum.clone();
  const TensorView elements = elements_of(datum);
  Datum copy = allocate_in(memory, elements.dtype, elements.shape);
  copy_elements(datum, copy);
  return copy;
}

}  // namespace kiln
