#include "compiler/partition/quantity.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "compiler/partition/config.h"
#include "compiler/yaml/fields.h"

namespace kiln::partition {
namespace {

/// As many as an affinity mask holds.
constexpr int kMostCores = 1024;
constexpr double kLargestQuantity = 0x1p56;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

bool is_spelling_of(Unit unit, std::string_view word) {
  if (word.empty()) return true;
  if (unit == Unit::kBytes) return word == "b" || word == "bytes";
  if (unit == Unit::kBytesPerSecond) return word == "b/s" || word == "b" || word == "bytes/s";
  if (word.starts_with("fl")) word.remove_prefix(2);
  return word == "ops" || word == "op/s" || word == "ops/s";
}

}  // namespace

double parse_quantity(std::string_view text, Unit unit) {
  text = trimmed(text);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string word = yaml::folded(text.substr(end - text.data()));
  constexpr std::string_view kPrefixes = "kmgtp";
  if (const size_t step = word.empty() ? kPrefixes.npos : kPrefixes.find(word[0]);
      step != kPrefixes.npos) {
    const bool is_binary = word.size() > 1 && word[1] == 'i';
    value *= std::pow(is_binary ? 1024 : 1000, step + 1);
    word.erase(0, is_binary ? 2 : 1);
  }
  const bool may_be_bits = text.ends_with("Gb/s") || text.ends_with("Mb/s");
  if (error != std::errc() || !is_spelling_of(unit, word) || may_be_bits) {
    constexpr const char* kExamples[] = {"a size such as 1.5GiB", "a bandwidth such as 20GB/s",
                                         "a speed such as 2TFLOPS"};
    fail("'{}' is not {}", text, kExamples[static_cast<int>(unit)]);
  }
  if (!(value >= 1 && value <= kLargestQuantity)) fail("'{}' is not between 1 and 2^56", text);
  return value;
}

std::string bytes_text(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  for (int unit = std::ssize(kUnits); unit > 0; --unit) {
    const double scaled = static_cast<double>(bytes) / (int64_t{1} << 10 * unit);
    if (scaled >= 1) return fmt::format("{:.1f} {} ({} bytes)", scaled, kUnits[unit - 1], bytes);
  }
  return fmt::format("{} bytes", bytes);
}

int parse_whole(std::string_view text, int least, int most) {
  text = trimmed(text);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    fail("'{}' is not a whole number from {} to {}", text, least, most);
  }
  return value;
}

bool parse_truth(std::string_view text) {
  const std::string word = yaml::folded(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail("'{}' is neither true nor false", text);
}

std::vector<int> parse_core_range(std::string_view text) {
  const size_t dash = text.find('-', 1);
  const int first = parse_whole(text.substr(0, dash), 0, kMostCores - 1);
  const int last =
      dash == text.npos ? first : parse_whole(text.substr(dash + 1), first, kMostCores - 1);
  std::vector<int> cores(last - first + 1);
  std::iota(cores.begin(), cores.end(), first);
  return cores;
}

}  // namespace kiln::partition
