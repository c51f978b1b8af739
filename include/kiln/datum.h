#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kiln/device_tensor.h"
#include "kiln/tensor.h"

namespace kiln {

/// The forms that a model's input or output can take.
enum class Kind : uint8_t {
  kTensor = 0,
  kSequence = 1,
  kMap = 2,          ///< Two tensors: K keys and their K values.
  kMapSequence = 3,  ///< Two tensors: K keys, and N rows of K values, one row for each map.
  kNone = 4,         ///< An optional that holds nothing.
};

/// One input or output of a model: nearly always a tensor.
class Datum {
 public:
  /// An optional that holds nothing.
  Datum() = default;
  Datum(Tensor tensor) : kind_(Kind::kTensor), tensor_(std::move(tensor)) {}
  /// Its kind is `kTensor` too.
  Datum(DeviceTensor tensor)
      : kind_(Kind::kTensor), on_device_(std::make_shared<DeviceTensor>(std::move(tensor))) {}
  /// A sequence, a map or a sequence of maps.
  Datum(Kind kind, std::vector<Tensor> items);

  Kind kind() const { return kind_; }

  /// Throws unless this is a tensor in the host's memory.
  const Tensor& tensor() const;

  bool is_on_device() const { return on_device_ != nullptr; }
  /// Throws unless this is a tensor on a device.
  const DeviceTensor& device_tensor() const;

  /// The tensors of a sequence, or the keys and values of a map.
  const std::vector<Tensor>& items() const { return items_; }

  /// A copy that shares nothing with this datum.
  Datum clone() const;

 private:
  Kind kind_ = Kind::kNone;
  Tensor tensor_;
  std::shared_ptr<const DeviceTensor> on_device_;
  std::vector<Tensor> items_;
};

}  // namespace kiln
