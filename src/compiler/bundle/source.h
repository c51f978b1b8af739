#pragma once

#include <string>

#include "compiler/bundle/names.h"

namespace kiln::bundle {

/// The C header, with both of Glow's interfaces.
std::string header_text(const Layout& layout, const Names& names);

/// C++ that defines what the header declares. It includes the header and the executable's blob,
/// under these names.
std::string source_text(const Layout& layout, const Names& names);

inline constexpr const char* kHeaderFile = "bundle.h";
inline constexpr const char* kExecutableFile = "executable.bin";

}  // namespace kiln::bundle
