#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace kiln {

void throw_error(fmt::string_view format, fmt::format_args args) {
  std::string message = fmt::vformat(format, args);
  // A name may hold a zero byte, where `what` would end.
  for (size_t at = 0; (at = message.find('\0', at)) != std::string::npos;) {
    message.replace(at, 1, "\\x00");
  }
  throw Error(message);
}

void throw_internal_error(const char* condition, const char* file, int line) {
  throw std::logic_error(
      fmt::format("a bug in Kiln, please report it: {}:{} expected {}", file, line, condition));
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace kiln
