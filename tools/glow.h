#pragma once

#include <string>
#include <vector>

namespace kiln::tool {

/// Rewrites Glow's flags as Kiln's, if the first argument is `compile`, `profile` or `tune`. They
/// take one dash or two, and '=' or a space. Whatever does not fit is left for the parser to
/// refuse.
std::vector<std::string> translate_glow_flags(const std::vector<std::string>& arguments);

}  // namespace kiln::tool
