#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace kiln {

/// The columns and rows of the table in make_packages.py.
inline constexpr int kWidth = 8;
inline constexpr int kIds = 100;

inline void require(bool condition, std::string_view expectation) {
  if (condition) return;
  fmt::print(stderr, "stress: expected {}\n", expectation);
  std::abort();
}

void stress_sessions(const std::filesystem::path& folder);
void stress_generators(const std::filesystem::path& folder);

}  // namespace kiln
