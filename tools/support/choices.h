#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "support/options.h"
#include "support/text.h"

// Options whose value is one of a few words.

namespace kiln::tool {

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

/// In lower case, with '-' for '_', so that Glow's and Python's spellings work too.
inline std::string plain_spelling(std::string word) {
  std::ranges::replace(word, '_', '-');
  return lowercase(std::move(word));
}

template <class Value>
Value choose(const std::string& word, const Choices<Value>& choices) {
  std::string all;
  for (const auto& [name, value] : choices) {
    if (name == plain_spelling(word)) return value;
    all += (all.empty() ? "" : ", ") + name;
  }
  throw UsageError("'" + word + "' is not one of " + all);
}

template <class Value, class Place>
Take into_choice(Place& place, Choices<Value> choices) {
  return [&place, choices = std::move(choices)](const std::string& word) {
    place = choose(word, choices);
  };
}

}  // namespace kiln::tool
