#pragma once

#include <optional>

#include "arrays.h"
#include "kiln/device_tensor.h"

namespace kiln::python {

enum class Access : uint8_t { kRead, kWrite };

/// Takes a `DeviceTensor` or another library's tensor on a GPU, and refers to its memory. Gives
/// nothing for any other value.
std::optional<DeviceTensor> to_device_tensor(nb::handle value, Access access, Borrowed& borrowed);

nb::object to_object(const DeviceTensor& tensor);

}  // namespace kiln::python
