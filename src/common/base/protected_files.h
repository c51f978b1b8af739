#pragma once

#include <sys/stat.h>

#include <filesystem>

// The files that this process has read, which `AtomicFile` refuses to replace. A file is known by
// its inode, so every path and link to it counts. Nothing is noted until `protect_inputs` is
// called.

namespace kiln {

void start_protecting_files();

void note_file_read(const struct stat& file);
/// Does nothing if there is no such file.
void note_file_read(const std::filesystem::path& file);

bool is_protected(const struct stat& file);

}  // namespace kiln
