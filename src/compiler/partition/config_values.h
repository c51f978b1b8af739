#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/partition/config.h"
#include "compiler/partition/quantity.h"
#include "compiler/yaml/fields.h"

// The kinds of value that a device file holds.

namespace kiln::partition {

int read_whole(const yaml::Field& field, int least, int most);
/// `fallback` if the key is missing.
int read_whole(const yaml::Record& record, std::string_view key, int fallback, int least, int most);

std::optional<double> read_quantity(const yaml::Record& record, std::string_view key, Unit unit);

/// The items of a list, or of a single value with commas in it. None if the key is missing.
std::vector<yaml::Field> read_list(const yaml::Record& record, std::string_view key);
std::vector<Mention> read_mentions(const yaml::Record& record, std::string_view key);

/// The entries of Glow's `parameters`: a map, or a block of text with lines such as "key":"value".
std::vector<yaml::Field> read_parameters(const yaml::Field& field);

}  // namespace kiln::partition
