// The YAML form of a profile, which docs/quantization.md describes.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/base/atomic_file.h"
#include "common/base/error.h"
#include "common/base/file.h"
#include "compiler/yaml/fields.h"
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
  const auto list = [](std::string_view key, const std::vector<float>& values) {
    std::vector<std::string> items(values.size());
    std::ranges::transform(values, items.begin(), float_text);
    return values.empty() ? "" : fmt::format("    {}: [{}]\n", key, fmt::join(items, ", "));
  };
  return text + (tensor.means.empty() ? "" : fmt::format("    mean_axis: {}\n", tensor.mean_axis)) +
         list("means", tensor.means) + list("mean_squares", tensor.mean_squares);
}

template <class T>
bool parse_number(std::string_view text, T& value) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

float read_float(const yaml::Field& field) {
  const std::string_view text = field.node().text();
  double value = 0;
  if (!parse_number(text, value) || !std::isfinite(static_cast<float>(value))) {
    field.refuse(fmt::format("expected a finite number, and found '{}'", text));
  }
  return static_cast<float>(value);
}

int64_t read_count(const yaml::Field& field) {
  const std::string_view text = field.node().text();
  int64_t value = 0;
  if (!parse_number(text, value) || value < 0) {
    field.refuse(fmt::format("expected a count, and found '{}'", text));
  }
  return value;
}

/// It may be empty.
std::string read_name(const yaml::Field& field) {
  if (!field.node().is_scalar()) field.refuse("expected a name");
  return yaml::to_name(field.node());
}

DType read_compute_type(const yaml::Field* field) {
  if (!field || field->node().is_null()) return DType::kFloat32;
  const std::string name = read_name(*field);
  for (const DType dtype : {DType::kFloat32, DType::kBfloat16}) {
    if (yaml::folded(name) == dtype_name(dtype)) return dtype;
  }
  field->refuse(fmt::format("expected float32 or bfloat16, and found '{}'", name));
}

template <class T>
std::vector<T> read_each(const yaml::Record& record, std::string_view key,
                         T (*read)(const yaml::Field&)) {
  std::vector<T> values;
  for (const yaml::Field& item : record.items(key)) values.push_back(read(item));
  return values;
}

void add_tensor(const yaml::Field& entry, Profile& profile) {
  const yaml::Record record(entry, {"name", "min", "max", "zeros", "non_finite", "histogram",
                                    "mean_axis", "means", "mean_squares"});
  const auto count = [&](std::string_view key) {
    const yaml::Field* field = record.find(key);
    return field && !field->node().is_null() ? read_count(*field) : 0;
  };
  const std::string name = read_name(record.require("name"));
  TensorProfile tensor;
  tensor.min = read_float(record.require("min"));
  tensor.max = read_float(record.require("max"));
  if (tensor.min > tensor.max) {
    entry.refuse(
        fmt::format("the min of '{}', {}, is above its max, {}", name, tensor.min, tensor.max));
  }
  tensor.histogram = read_each(record, "histogram", read_count);
  tensor.zeros = count("zeros");
  tensor.non_finite = count("non_finite");
  tensor.means = read_each(record, "means", read_float);
  tensor.mean_squares = read_each(record, "mean_squares", read_float);
  if (std::ranges::any_of(tensor.mean_squares, [](float square) { return square < 0; })) {
    record.require("mean_squares").refuse("a square cannot be negative");
  }
  if (!tensor.means.empty()) {
    tensor.mean_axis = static_cast<int>(read_count(record.require("mean_axis")));
  }
  if (!profile.tensors.emplace(name, std::move(tensor)).second) {
    entry.refuse(fmt::format("tensor '{}' has two entries", name));
  }
}

/// Glow's profiles begin with its version, with a hash or, in older ones, with the entries.
bool is_from_glow(const yaml::Node& root) {
  const yaml::Node first = root.is_list() && root.child_count() > 0 ? root.child(0) : root;
  return first.has("GlowToolsVersion") || first.has("GraphPreLowerHash") ||
         first.has("NodeOutputName") || first.has("nodeOutputName");
}

Profile read_profile(const std::vector<yaml::Node>& documents) {
  if (std::ranges::any_of(documents, is_from_glow)) {
    fail("Glow wrote this profile, and it uses Glow's internal names, not the model's; {}",
         kRemedy);
  }
  if (documents.empty() || !documents[0].has(kVersionKey)) {
    fail("it is not a profile, as it has no key '{}'; {}", kVersionKey, kRemedy);
  }
  const yaml::Node& root = documents[0];
  for (const yaml::Node& extra : std::span(documents).subspan(1)) {
    if (!extra.is_null())
      yaml::Field(extra, "").refuse("a profile is one YAML document, and this is another");
  }
  const std::vector<yaml::Field> fields = yaml::Field(root, "").entries();
  const int64_t version = read_count(*std::ranges::find(fields, kVersionKey, &yaml::Field::key));
  if (version != kFormatVersion) {
    fail("its format is version {}, and this Kiln reads version {}; upgrade Kiln", version,
         kFormatVersion);
  }
  const yaml::Record record({root, ""}, {kVersionKey, "model", "runs", "compute_type",
                                         "float_layers", "bfloat16_layers", "tensors"});
  Profile profile{.model = read_name(record.require("model")),
                  .runs = read_count(record.require("runs")),
                  .float_layers = read_each(record, "float_layers", read_name),
                  .bfloat16_layers = read_each(record, "bfloat16_layers", read_name),
                  .compute_type = read_compute_type(record.find("compute_type"))};
  for (const yaml::Field& entry : record.items("tensors")) add_tensor(entry, profile);
  return profile;
}

Profile parse_profile(Bytes bytes) {
  return read_profile(yaml::load_documents(std::string(as_text(bytes))));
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
  if (compute_type != DType::kFloat32)
    output.write(fmt::format("compute_type: {}\n", dtype_name(compute_type)));
  const auto write_layers = [&](std::string_view key, const std::vector<std::string>& layers) {
    if (!layers.empty()) output.write(fmt::format("{}:\n", key));
    for (const std::string& layer : layers)
      output.write(fmt::format("  - {}\n", yaml::to_scalar(layer)));
  };
  write_layers("float_layers", float_layers);
  write_layers("bfloat16_layers", bfloat16_layers);
  output.write(tensors.empty() ? "tensors: []\n" : "tensors:\n");
  for (const auto& [name, tensor] : tensors) output.write(entry_text(name, tensor));
  output.commit();
}

}  // namespace kiln
