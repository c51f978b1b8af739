#pragma once

#include <string>
#include <vector>

#include "compile/model.h"
#include "kiln/runner.h"

namespace kiln::tool {

/// --devices, --max-dim and --jobs.
void add_partition_options(const Command& command, ModelArguments& model);

/// Each partition's device, memory, time and traffic, and then the reasons for the cuts.
void print_partitions(const Package& package);

/// Each device's predicted memory beside the peak that a runner has measured.
void print_device_usage(const Package& package, const std::vector<DeviceUsage>& usage);

/// Lines that describe a partition in a drawing.
std::vector<std::string> partition_caption(const Package& package, int index);

}  // namespace kiln::tool
