#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace kiln {

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void throw_internal_error(const char* condition, const char* file, int line) {
  throw std::logic_error(
      fmt::format("a bug in Kiln, please report it: {}:{} expected {}", file, line, condition));
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace kiln
