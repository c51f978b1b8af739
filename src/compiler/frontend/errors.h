#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/error.h"

namespace kiln::frontend {

using Needs = NeedsSpecialization::Needs;

/// Stops the import wherever it arises. Any other error in one branch of an If is put off until a
/// run takes that branch.
class Refusal : public Error {
 public:
  explicit Refusal(const std::string& message, Needs needs = {})
      : Error(without_zero_bytes(message)), needs(std::move(needs)) {}

  /// The inputs that would let the import go on if they were known, if there are any.
  Needs needs;
};

/// An If's results have no one type, because their ranks depend on the branch.
class RanksDiffer : public Refusal {
 public:
  using Refusal::Refusal;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(fmt::format(format, std::forward<Args>(args)...));
}

/// In a handler for `Error`: throws the same kind of error, with `context` in front.
[[noreturn]] void rethrow_within(std::string_view context);

/// Such as "'a', 'b'".
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace kiln::frontend
