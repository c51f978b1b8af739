// The YAML form of a profile, which docs/quantization.md describes.

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "common/base/atomic_file.h"
#include "common/base/error.h"
#include "common/base/file.h"
#include "compiler/yaml/text.h"
#include "kiln/profile.h"

namespace kiln {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr const char* kVersionKey = "kiln_profile";
constexpr std::string_view kRemedy =
    "make one with `kiln profile MODEL.onnx --input-dataset NAME,FORMAT,SOURCE,OPTS -o "
    "PROFILE.yaml`";

/// The shortest text that reads back exactly. YAML 1.1 takes "1e-05" for a string.
std::string float_text(float value) {
  std::string text = fmt::format("{}", value);
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

std::string entry_text(const std::string& name, const TensorProfile& tensor) {
  std::string text = fmt::format(
      "  - name: {}\n    min: {}\n    max: {}\n    zeros: {}\n    non_finite: {}\n"
      "    histogram: [{}]\n",
      yaml::to_scalar(name), float_text(tensor.min), float_text(tensor.max), tensor.zeros,
      tensor.non_finite, fmt::join(tensor.histogram, ", "));
  if (tensor.means.empty()) return text;
  std::vector<std::string> means(tensor.means.size());
  std::ranges::transform(tensor.means, means.begin(), float_text);
  return text + fmt::format("    mean_axis: {}\n    means: [{}]\n", tensor.mean_axis,
                            fmt::join(means, ", "));
}

[[noreturn]] void fail_at(const YAML::Node& node, std::string_view problem) {
  fail("line {}: {}", node.Mark().line + 1, problem);
}

/// A YAML map with known keys. Messages give the line of the value or else of the map.
class Fields {
 public:
  Fields(const YAML::Node& map, std::initializer_list<std::string_view> keys) : map_(map) {
    if (!map.IsMap()) fail_at(map, fmt::format("expected the keys {}", fmt::join(keys, ", ")));
    std::set<std::string> seen;
    for (const auto& field : map) {
      const std::string& key = field.first.Scalar();
      if (std::ranges::count(keys, key) == 0) {
        fail_at(field.first,
                fmt::format("'{}' is not one of the keys {}", key, fmt::join(keys, ", ")));
      }
      if (!seen.insert(key).second) fail_at(field.first, fmt::format("'{}' is given twice", key));
    }
  }

  bool has(const char* key) const { return map_[key] && !map_[key].IsNull(); }

  YAML::Node operator[](const char* key) const {
    if (!has(key)) fail_at(map_, fmt::format("'{}' is missing", key));
    return map_[key];
  }

  /// Empty if the key is missing.
  template <class Read>
  auto list(const char* key, const Read& read) const {
    std::vector<decltype(read(map_))> items;
    if (!has(key)) return items;
    const YAML::Node node = map_[key];
    if (!node.IsSequence()) fail_at(node, fmt::format("'{}' must be a list", key));
    for (const YAML::Node& item : node) items.push_back(read(item));
    return items;
  }

 private:
  YAML::Node map_;
};

template <class T>
bool parse_number(const YAML::Node& node, T& value) {
  const std::string& text = node.Scalar();
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

float read_float(const YAML::Node& node) {
  double value = 0;
  if (!parse_number(node, value) || !std::isfinite(static_cast<float>(value))) {
    fail_at(node, fmt::format("expected a finite number, and found '{}'", node.Scalar()));
  }
  return static_cast<float>(value);
}

int64_t read_count(const YAML::Node& node) {
  int64_t value = 0;
  if (!parse_number(node, value) || value < 0) {
    fail_at(node, fmt::format("expected a count, and found '{}'", node.Scalar()));
  }
  return value;
}

std::string read_name(const YAML::Node& node) {
  if (!node.IsScalar()) fail_at(node, "expected a name");
  return yaml::to_name(node);
}

struct Entry {
  YAML::Node place;
  std::string name;
  TensorProfile tensor;
};

Entry read_entry(const YAML::Node& node) {
  const Fields fields(
      node, {"name", "min", "max", "zeros", "non_finite", "histogram", "mean_axis", "means"});
  const auto count = [&](const char* key) { return fields.has(key) ? read_count(fields[key]) : 0; };
  Entry entry{node, read_name(fields["name"])};
  TensorProfile& tensor = entry.tensor;
  tensor.min = read_float(fields["min"]);
  tensor.max = read_float(fields["max"]);
  if (tensor.min > tensor.max) {
    fail_at(node, fmt::format("the min of '{}', {}, is above its max, {}", entry.name, tensor.min,
                              tensor.max));
  }
  tensor.histogram = fields.list("histogram", read_count);
  tensor.zeros = count("zeros");
  tensor.non_finite = count("non_finite");
  tensor.means = fields.list("means", read_float);
  if (!tensor.means.empty()) tensor.mean_axis = static_cast<int>(read_count(fields["mean_axis"]));
  return entry;
}

/// Glow's profiles begin with its version, with a hash or, in older ones, with the entries.
bool is_from_glow(const YAML::Node& root) {
  const YAML::Node first = root.IsSequence() && root.size() > 0 ? root[0] : root;
  return first.IsMap() && (first["GlowToolsVersion"] || first["GraphPreLowerHash"] ||
                           first["NodeOutputName"] || first["nodeOutputName"]);
}

Profile read_profile(const std::vector<YAML::Node>& documents) {
  if (std::ranges::any_of(documents, is_from_glow)) {
    fail("Glow wrote this profile, and it uses Glow's internal names, not the model's; {}",
         kRemedy);
  }
  if (documents.empty() || !documents[0].IsMap() || !documents[0][kVersionKey]) {
    fail("it is not a profile, as it has no key '{}'; {}", kVersionKey, kRemedy);
  }
  const YAML::Node& root = documents[0];
  for (const YAML::Node& extra : std::span(documents).subspan(1)) {
    if (!extra.IsNull()) fail_at(extra, "a profile is one YAML document, and this is another");
  }
  if (const int64_t version = read_count(root[kVersionKey]); version != kFormatVersion) {
    fail("its format is version {}, and this Kiln reads version {}; upgrade Kiln", version,
         kFormatVersion);
  }
  const Fields fields(root, {kVersionKey, "model", "runs", "float_layers", "tensors"});
  Profile profile{.model = read_name(fields["model"]),
                  .runs = read_count(fields["runs"]),
                  .float_layers = fields.list("float_layers", read_name)};
  for (Entry& entry : fields.list("tensors", read_entry)) {
    if (!profile.tensors.emplace(entry.name, std::move(entry.tensor)).second) {
      fail_at(entry.place, fmt::format("tensor '{}' has two entries", entry.name));
    }
  }
  return profile;
}

Profile parse_profile(Bytes bytes) {
  try {
    return read_profile(yaml::load_documents(std::string(as_text(bytes))));
  } catch (const YAML::Exception& error) {
    fail("line {}: it is not valid YAML: {}", error.mark.line + 1, error.msg);
  }
}

}  // namespace

Profile Profile::load(const std::filesystem::path& file) {
  return with_context([&] { return file.string(); },
                      [&] { return parse_profile(MappedFile::open(file)->bytes()); });
}

void Profile::save(const std::filesystem::path& file) const {
  AtomicFile output(file);
  output.write(fmt::format("{}: {}\nmodel: {}\nruns: {}\n", kVersionKey, kFormatVersion,
                           yaml::to_scalar(model), runs));
  if (!float_layers.empty()) output.write("float_layers:\n");
  for (const std::string& layer : float_layers)
    output.write(fmt::format("  - {}\n", yaml::to_scalar(layer)));
  output.write(tensors.empty() ? "tensors: []\n" : "tensors:\n");
  for (const auto& [name, tensor] : tensors) output.write(entry_text(name, tensor));
  output.commit();
}

}  // namespace kiln
