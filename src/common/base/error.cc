#include "common/base/error.h"

#include <cerrno>
#include <system_error>

namespace kiln {

std::string without_zero_bytes(std::string message) {
  for (size_t at = 0; (at = message.find('\0', at)) != std::string::npos;) {
    message.replace(at, 1, "\\x00");
  }
  return message;
}

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(without_zero_bytes(fmt::vformat(format, args)));
}

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const NeedsSpecialization& error) {
    throw NeedsSpecialization(without_zero_bytes(fmt::format("{}: {}", context, error.what())),
                              error.needs);
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

void throw_internal_error(const char* condition, const char* file, int line) {
  throw std::logic_error(
      fmt::format("a bug in Kiln, please report it: {}:{} expected {}", file, line, condition));
}

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace kiln
