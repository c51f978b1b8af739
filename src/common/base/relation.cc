#include "common/base/relation.h"

#include "common/base/error.h"

namespace kiln {

bool holds(Relation relation, int64_t a, int64_t b) {
  switch (relation) {
    case Relation::kEqual: return a == b;
    case Relation::kAtMost: return a <= b;
    case Relation::kBroadcastsTo: return a == b || a == 1;
    case Relation::kBroadcastsWith: return a == b || a == 1 || b == 1;
  }
  return false;
}

std::string violation_text(Relation relation, std::string_view subject, std::string_view a,
                           std::string_view b) {
  for (const auto& [mark, value] : {std::pair{"{a}", a}, {"{b}", b}, {"{}", ""}}) {
    if (subject.ends_with(mark))
      return std::string(subject.substr(0, subject.rfind('{'))).append(value);
  }
  if (relation == Relation::kAtMost) {
    return fmt::format("{} are {} and {}, but the first must not exceed the second", subject, a, b);
  }
  const char* demand = relation == Relation::kEqual ? "be equal" : "broadcast";
  return fmt::format("{} must {}, but are {} and {}", subject, demand, a, b);
}

}  // namespace kiln
