#pragma once

#include <fmt/format.h>

#include <string>

#include "kiln/error.h"

namespace kiln {

/// A name may hold a zero byte, where an exception's `what` would end.
std::string without_zero_bytes(std::string message);

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_internal_error(const char* condition, const char* file, int line);

/// Reports bad input: say where, what was found, and what to do.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
#if FMT_VERSION >= 100000
  throw_error(format.get(), fmt::make_format_args(args...));
#else
  throw_error(format, fmt::make_format_args(args...));
#endif
}

/// In a handler for `Error`: throws it again with `context` in front, and with any needs it has.
[[noreturn]] void rethrow_with_context(std::string_view context);

/// Runs `body`, and puts the text that `describe` returns in front of any error from it.
template <class Describe, class Body>
decltype(auto) with_context(const Describe& describe, const Body& body) {
  try {
    return body();
  } catch (const Error&) {
    rethrow_with_context(describe());
  }
}

/// The system's words for the current `errno`.
std::string errno_text();

}  // namespace kiln

/// Guards against Kiln's own bugs, in every build. Throws `std::logic_error`.
#define KILN_ASSERT(condition) \
  ((condition) ? void() : ::kiln::throw_internal_error(#condition, __FILE__, __LINE__))
