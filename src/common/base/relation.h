#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// What an op may demand of two sizes.
enum class Relation : uint8_t {
  kEqual = 0,
  kAtMost = 1,
  kBroadcastsTo = 2,    ///< The first is 1, or equals the second.
  kBroadcastsWith = 3,  ///< Either is 1, or they are equal.
};

/// Why a relation is demanded, if the model itself does not demand it. Kiln may assume more than
/// the model does, to keep sizes simple. A run that breaks an assumption `NeedsSpecialization`.
enum class Assumption : uint8_t {
  kNone = 0,
  kAxisNames = 1,  ///< Axes that have one name are equal.
  kSizes = 2,      ///< The sizes are not among the rare ones that need other code.
};

bool holds(Relation relation, int64_t a, int64_t b);

/// `subject` names the two sizes, as "the numbers of keys and values" does. Or it is a whole
/// message that ends in "{a}" or "{b}", which stands for that size, or in "{}", which stands for
/// nothing.
std::string violation_text(Relation relation, std::string_view subject, std::string_view a,
                           std::string_view b);

}  // namespace kiln
