#pragma once

#include <string>
#include <vector>

namespace kiln::tool {

/// Replaces this process by Python, which calls `main` of one of the package's modules. It is the
/// Python beside this program, as in a virtual environment, or else the one on the path. If it or a
/// requirement is missing, the error names the package's `extra` to install.
[[noreturn]] void hand_over_to_python(const std::string& module, const std::string& extra,
                                      const std::vector<std::string>& arguments);

}  // namespace kiln::tool
