#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/bundle/layout.h"
#include "kiln/bundle.h"

namespace kiln::bundle {

/// The C identifiers of one bundle. All are distinct.
struct Names {
  /// Throws if one of the options' is not an identifier, or is taken.
  Names(const BundleOptions& options, const std::vector<Placeholder>& placeholders);

  /// What the object exports.
  std::vector<std::string> symbols() const {
    return {entry, bundle + "_config", bundle + "_error", bundle + "_set_threads"};
  }

  std::string bundle;
  std::string entry;
  /// Of the macros: `bundle` in capitals.
  std::string prefix;
  /// By placeholder, without the prefix.
  std::vector<std::string> placeholders;
};

/// A C string literal of the bytes. It is also safe inside a comment of either kind.
std::string string_literal(std::string_view text);

}  // namespace kiln::bundle
