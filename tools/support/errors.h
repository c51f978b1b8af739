#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

#include "kiln/error.h"
#include "support/text.h"

namespace kiln::tool {

/// Ends the command with status 1. The message is one line, whatever the names in it hold.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(printable(fmt::format(format, std::forward<Args>(args)...)));
}

/// Runs `work`, and puts `prefix` in front of any error from it.
template <class Work>
auto with_prefix(const std::string& prefix, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(printable(prefix) + ": " + error.what());
  }
}

}  // namespace kiln::tool
