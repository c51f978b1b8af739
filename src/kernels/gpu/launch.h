#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>

#include "common/base/integer.h"
#include "common/base/tensor_view.h"
#include "common/op_defs/gpu/ops.h"
#include "kernels/portable/strided.h"

/// Declares a struct that kernels take by value, and `Name::kSource`, which declares it for them.
#define KILN_GPU_STRUCT(Name, ...)                                                                \
  struct Name {                                                                                   \
    static constexpr std::string_view kSource = "typedef struct {" #__VA_ARGS__ "} " #Name ";\n"; \
    __VA_ARGS__                                                                                   \
  }

namespace kiln::gpu {

/// As kernels spell it.
using i64 = int64_t;

/// A work-group has one of these numbers of threads, or a power of four between them. Grids have
/// one axis, since CUDA's other two are short.
inline constexpr int kMaxThreads = 256;
inline constexpr int kMinThreads = 16;

/// Kernels count in 32 bits, which GPUs divide several times as fast as 64. The margin lets an
/// index pass the end by a tile.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - (1 << 16);

/// A size, a stride or a code as kernels take it. Throws if it is beyond `kMaxElements`.
int32_t to_int32(int64_t value);

/// Sizes or strides.
KILN_GPU_STRUCT(Axes, int at[8];);
static_assert(sizeof(Axes) == kMaxGpuRank * sizeof(int32_t));

/// Puts the last axis first, and `rest` beyond the others.
Axes innermost_first(IntsView values, int32_t rest = 0);

/// A place in the device's memory, or null.
struct Address {
  void* pointer = nullptr;
};

/// The address of an element.
inline Address element_of(const TensorView& tensor, int64_t offset) {
  return {portable::element_at(tensor, offset)};
}

/// What a kernel declares as `BUFFER(name)`, `int`, `float` or a `KILN_GPU_STRUCT`.
class Argument {
 public:
  Argument(Address address) : address_(address.pointer), is_buffer_(true) { set(address_); }
  Argument(const TensorView& tensor) : Argument(Address{tensor.data}) {}
  Argument(float value) { set(value); }
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  Argument(T value) {
    set(to_int32(static_cast<int64_t>(value)));
  }
  template <class T>
    requires requires { T::kSource; }
  Argument(const T& value) {
    set(value);
  }

  bool is_buffer() const { return is_buffer_; }
  void* address() const { return address_; }
  /// For a buffer, the bytes of its address.
  std::span<const std::byte> value() const { return {value_.data(), size_}; }

 private:
  template <class T>
  void set(const T& value) {
    static_assert(sizeof(T) <= sizeof(value_));
    std::memcpy(value_.data(), &value, size_ = sizeof(T));
  }

  void* address_ = nullptr;
  bool is_buffer_ = false;
  size_t size_ = 0;
  std::array<std::byte, 128> value_;
};

/// Where a kernel reports the first index that is out of range. All zeros until one does.
KILN_GPU_STRUCT(Fault, int instruction; int axis_size; i64 index;);

/// The device, as one run of one instruction sees it.
class Queue {
 public:
  /// Starts `groups` work-groups of the instruction's kernel, and does not wait for them.
  void launch(int64_t groups, std::initializer_list<Argument> arguments) {
    launch(0, groups, {arguments.begin(), arguments.end()});
  }
  /// The same, for any one of its kernels.
  virtual void launch(int kernel, int64_t groups, std::span<const Argument> arguments) = 0;

  /// In each work-group of that kernel.
  virtual int threads(int kernel) const = 0;
  /// The work-groups that give each of `count` elements a thread.
  int64_t groups_for(int64_t count, int kernel = 0) const {
    return ceil_div(count, threads(kernel));
  }

  virtual void copy(Address to, Address from, size_t bytes) = 0;

  /// Memory on the device for this instruction's launches alone.
  virtual Address scratch(size_t bytes) = 0;
  /// Scratch memory with a copy of the table.
  virtual Address upload(std::span<const std::byte> table) = 0;

  /// The request's `Fault`, and the number by which this instruction signs it.
  struct Signature {
    Address fault;
    int instruction = 0;
  };
  virtual Signature sign_faults() = 0;

 protected:
  ~Queue() = default;
};

/// One shape that several tensors are stepped through, with as few axes as their strides allow.
class Walk {
 public:
  static constexpr int kMaxTensors = ElementwiseProgram::kMaxInputs;

  /// Takes one list of strides for each tensor.
  Walk(IntsView shape, std::span<const Extents> strides);
  Walk(IntsView shape, std::initializer_list<Extents> strides)
      : Walk(shape, std::span(strides.begin(), strides.end())) {}

  /// Innermost first, and filled up with axes of size 1.
  Axes shape;
  std::array<Axes, kMaxTensors> strides = {};
};

}  // namespace kiln::gpu
