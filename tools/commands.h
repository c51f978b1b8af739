#pragma once

#include "support/options.h"

// Each adds a command to the program, and is defined in the file of its name. A command prints its
// results, and throws `Error` if it fails.

namespace kiln::tool {

void add_compile_command(const Command& program);
void add_bundle_command(const Command& program);
void add_run_command(const Command& program);
void add_chat_command(const Command& program);
void add_serve_command(const Command& program);
void add_bench_command(const Command& program);
void add_inspect_command(const Command& program);
void add_verify_command(const Command& program);
void add_profile_command(const Command& program);
void add_tune_command(const Command& program);
void add_weights_command(const Command& program);
void add_devices_command(const Command& program);
void add_operators_command(const Command& program);

}  // namespace kiln::tool
