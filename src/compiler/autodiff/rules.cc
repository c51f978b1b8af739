#include "compiler/autodiff/rules.h"

#include <algorithm>

namespace kiln {

// Each family is defined in the file of its name.
GradientRules custom_rules();
GradientRules distance_rules();
GradientRules elementwise_rules();
GradientRules index_rules();
GradientRules linear_rules();
GradientRules reduce_rules();
GradientRules shape_rules();
GradientRules window_rules();

const GradientRule* find_gradient_rule(const Op& op) {
  static const GradientRules all = [] {
    // clang-format off
    const std::initializer_list<GradientRules> families = {
        custom_rules(),
        distance_rules(),
        elementwise_rules(),
        index_rules(),
        linear_rules(),
        reduce_rules(),
        shape_rules(),
        window_rules(),
    };
    // clang-format on
    GradientRules list;
    for (const GradientRules& each : families) list.insert(list.end(), each.begin(), each.end());
    return list;
  }();
  const auto found = std::ranges::find(all, op.tag(), &GradientRule::tag);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace kiln
