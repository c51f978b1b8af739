#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Numbers as people write them in a device file. Errors quote the text, but do not say where it is.

namespace kiln::partition {

enum class Unit : uint8_t { kBytes, kBytesPerSecond, kOperationsPerSecond };

/// A positive number, perhaps with a unit, as in "1.5 GiB", "20GB/s", "2 TFLOPS" or "2e9".
double parse_quantity(std::string_view text, Unit unit);

/// Such as "1.5 GiB (1610612736 bytes)".
std::string bytes_text(int64_t bytes);

int parse_whole(std::string_view text, int least, int most);
bool parse_truth(std::string_view text);

/// Such as "3" or "0-7".
std::vector<int> parse_core_range(std::string_view text);

}  // namespace kiln::partition
