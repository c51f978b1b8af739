#include "kiln/tensor.h"

#include <algorithm>
#include <utility>

#include "common/base/device_memory.h"
#include "common/base/dtype.h"
#include "common/base/memory.h"
#include "common/base/tensor_view.h"
#include "kiln/datum.h"

namespace kiln {

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(checked_element_count(shape_)) {
  std::shared_ptr<std::byte> memory = allocate(byte_size());
  data_ = memory.get();
  owner_ = std::move(memory);
  if (dtype == DType::kString) {
    std::uninitialized_default_construct_n(static_cast<std::string_view*>(data_), size_);
  }
}

Tensor Tensor::view(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.is_view_ = true;
  tensor.size_ = checked_element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::of_strings(Shape shape, std::vector<std::string> strings) {
  if (checked_element_count(shape) != std::ssize(strings)) {
    fail("{} strings do not fill the shape {}", strings.size(), shape_text(shape));
  }
  struct Storage {
    std::vector<std::string> strings;
    std::vector<std::string_view> views;
  };
  auto storage = std::make_shared<Storage>();
  storage->strings = std::move(strings);
  storage->views.assign(storage->strings.begin(), storage->strings.end());
  const void* data = storage->views.data();
  Tensor tensor = view(DType::kString, std::move(shape), data, std::move(storage));
  tensor.is_view_ = false;
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (checked_element_count(shape) != size_) {
    fail("cannot reshape {} to {}", shape_text(shape_), shape_text(shape));
  }
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::clone() const { return view_of(*this).clone(); }

void Tensor::require_readable_as(size_t bytes, bool as_float, bool as_signed) const {
  if (bytes != element_size(dtype_)) {
    fail("a tensor of {} cannot be read as {}-byte elements", dtype_name(dtype_), bytes);
  }
  if (as_float ? !is_float(dtype_) : as_signed && !is_signed_integer(dtype_)) {
    fail("a tensor of {} cannot be read as {}", dtype_name(dtype_),
         as_float ? "floats" : "signed integers");
  }
}

Tensor TensorView::clone() const {
  Tensor::Shape sizes(shape.begin(), shape.end());
  if (dtype == DType::kString) {
    const auto* strings = as<std::string_view>();
    return Tensor::of_strings(std::move(sizes), {strings, strings + size});
  }
  Tensor copy(dtype, std::move(sizes));
  std::copy_n(as<std::byte>(), byte_size(), static_cast<std::byte*>(copy.data()));
  return copy;
}

Datum::Datum(Kind kind, std::vector<Tensor> items) : kind_(kind), items_(std::move(items)) {
  if (kind == Kind::kSequence) return;
  const size_t value_rank = kind == Kind::kMap ? 1 : 2;
  if (kind == Kind::kTensor || kind == Kind::kNone || items_.size() != 2 ||
      items_[0].shape().size() != 1 || items_[1].shape().size() != value_rank ||
      items_[1].shape().back() != items_[0].size()) {
    fail("a map takes two tensors: its keys, and as many values");
  }
}

Datum Datum::clone() const {
  if (on_device_) return copy_to(memory_of(*this), *this);
  Datum copy = *this;
  if (kind_ == Kind::kTensor) copy.tensor_ = tensor_.clone();
  for (Tensor& item : copy.items_) item = item.clone();
  return copy;
}

const Tensor& Datum::tensor() const {
  if (kind_ != Kind::kTensor) fail("this input or output is not a tensor");
  if (on_device_)
    fail("this tensor is on {}, and must be in the host's memory", on_device_->device());
  return tensor_;
}

const DeviceTensor& Datum::device_tensor() const {
  if (!on_device_) fail("this input or output is not a tensor on a device");
  return *on_device_;
}

}  // namespace kiln
