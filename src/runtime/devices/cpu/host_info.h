#pragma once

#include "kiln/device_manager.h"

namespace kiln {

/// The host's processor, with the cores that this process may use.
DeviceInfo host_info();

}  // namespace kiln
