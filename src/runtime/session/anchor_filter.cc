#include <algorithm>

#include "kiln/session.h"

namespace kiln {
namespace {

template <class Accepts>
auto used_by(Accepts accepts) {
  return [accepts](const Package& package, const Anchor& anchor, bool /*is_assigned*/) {
    return std::ranges::any_of(anchor.programs,
                               [&](int index) { return accepts(package.programs().at(index)); });
  };
}

}  // namespace

AnchorFilter AnchorFilter::all() {
  return AnchorFilter([](const Package&, const Anchor&, bool) { return true; });
}

AnchorFilter AnchorFilter::by_name(std::string name) {
  return AnchorFilter([name = std::move(name)](const Package&, const Anchor& anchor, bool) {
    return anchor.name == name || anchor.handle == name;
  });
}

AnchorFilter AnchorFilter::by_program(std::string name) {
  return AnchorFilter(
      used_by([name = std::move(name)](const Program& program) { return program.name == name; }));
}

AnchorFilter AnchorFilter::by_flow(Program::Role role) {
  return AnchorFilter(used_by([role](const Program& program) { return program.role == role; }));
}

AnchorFilter AnchorFilter::unassigned() {
  return AnchorFilter([](const Package&, const Anchor&, bool is_assigned) { return !is_assigned; });
}

AnchorFilter operator&(AnchorFilter a, AnchorFilter b) {
  return AnchorFilter([a = std::move(a.test_), b = std::move(b.test_)](const auto&... facts) {
    return a(facts...) && b(facts...);
  });
}

AnchorFilter operator|(AnchorFilter a, AnchorFilter b) { return ~(~std::move(a) & ~std::move(b)); }

AnchorFilter operator~(AnchorFilter a) {
  return AnchorFilter([a = std::move(a.test_)](const auto&... facts) { return !a(facts...); });
}

}  // namespace kiln
