#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace kiln {

struct Enumerator {
  int64_t number = 0;
  /// Qualified, such as "Pad::Mode::kEdge". Empty for a number that has no name.
  std::string_view name;
};

using Enumerators = std::span<const Enumerator>;

namespace enumerators_detail {

/// GCC and clang end this function's name with "= kiln::Pad::Mode::kEdge]", or with a cast if no
/// enumerator has the value.
template <auto kValue>
constexpr auto describe() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.rfind("= ") + 2);
  name.remove_suffix(1);
  constexpr std::string_view kScope = "kiln::";
  return Enumerator{static_cast<int64_t>(kValue),
                    name.starts_with(kScope) ? name.substr(kScope.size()) : std::string_view()};
}

template <class Enum, int kNumber>
inline constexpr bool kIsNamed = !describe<static_cast<Enum>(kNumber)>().name.empty();

template <class Enum, int kNumber = kIsNamed<Enum, 0> ? 0 : 1, Enum... kFound>
constexpr auto collect() {
  if constexpr (kIsNamed<Enum, kNumber>) {
    return collect<Enum, kNumber + 1, kFound..., static_cast<Enum>(kNumber)>();
  } else {
    return std::array{describe<kFound>()...};
  }
}

}  // namespace enumerators_detail

/// The values of an enum that is numbered from 0 or 1 with no gaps, in order.
template <class Enum>
inline constexpr auto kEnumerators = enumerators_detail::collect<Enum>();

constexpr bool has_number(Enumerators values, int64_t number) {
  return number >= values.front().number && number <= values.back().number;
}

}  // namespace kiln
