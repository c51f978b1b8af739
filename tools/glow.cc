#include "glow.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include "support/choices.h"

namespace kiln::tool {
namespace {

using Arguments = std::vector<std::string>;

/// Glow's flags that take a value. An empty name is for one that has nothing to do in Kiln.
const std::map<std::string_view, std::string_view> kWithValues = {
    {"m", "MODEL"},
    {"model", "MODEL"},
    {"model-input", "--model-input"},
    {"model-input-name", "--model-input"},
    {"onnx-define-symbol", "--dim"},
    {"backend", "--backend"},
    {"input-dataset", "--input-dataset"},
    {"dump-profile", "--output"},
    {"dump-tuned-profile", "--output"},
    {"num-histogram-bins", "--bins"},
    {"do-not-lower-nodes-for-profiling", ""},
    {"load-profile", "--profile"},
    {"quantization-schema", "--schema"},
    {"quantization-precision", "--precision"},
    {"quantization-precision-bias", "--bias-precision"},
    {"quantization-calibration", "--calibration"},
    {"keep-original-precision-for-nodes", "--float-kinds"},
    {"fp16-format", "FORMAT"},
    {"emit-bundle", "--output"},
    {"network-name", "--name"},
    {"main-entry-name", "--entry"},
    {"target", "--target"},
    {"bundle-api", "--bundle-api"},
    {"bundle-objects", "--bundle-objects"},
    {"relocation-model", "--relocation-model"},
    {"mcpu", "--mcpu"},
    {"mattr", "--mattr"},
    {"mabi", "--mabi"},
    {"float-abi", "--float-abi"},
};

/// What a switch becomes when it is on and when it is off.
struct Switch {
  std::string_view on;
  std::string_view off;
};

const std::map<std::string_view, Switch> kSwitches = {
    {"enable-channelwise", {"", "--per-tensor"}},
    {"enable-rowwise", {"", "--per-tensor"}},
    {"assert-all-nodes-quantized", {"--assert-all-quantized", ""}},
    {"bundle-api-verbose", {"--bundle-api-verbose", ""}},
    {"convert-to-fp16", {"--weight-type", ""}},
};

std::optional<bool> parse_switch(const std::string& value) {
  const std::string word = plain_spelling(value);
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  return std::nullopt;
}

class Translation {
 public:
  void keep(const std::string& argument) { arguments_.push_back(argument); }

  void add_value(std::string_view flag, std::string value) {
    const std::string word = plain_spelling(value);
    if (flag == "--backend") value = word == "interpreter" ? "reference" : word;
    if (flag == "--calibration" && word == "none") value = "min-max";
    if (const size_t comma = value.rfind(','); flag == "--dim" && comma != std::string::npos) {
      value[comma] = '=';
    }
    if (flag == "FORMAT") {
      half_type_ = word == "fp16" ? "float16" : value;
    } else if (flag == "MODEL") {
      keep(value);
    } else if (!flag.empty()) {
      arguments_.insert(arguments_.end(), {std::string(flag), value});
    }
  }

  void add_switch(std::string_view flag) {
    if (flag == "--weight-type") {
      is_half_ = true;
    } else if (!flag.empty()) {
      keep(std::string(flag));
    }
  }

  Arguments finish() {
    if (is_half_) arguments_.insert(arguments_.begin() + 1, {"--weight-type", half_type_});
    return std::move(arguments_);
  }

 private:
  Arguments arguments_;
  bool is_half_ = false;
  std::string half_type_ = "float16";
};

}  // namespace

Arguments translate_glow_flags(const Arguments& arguments) {
  const std::string command = arguments.empty() ? "" : arguments[0];
  if (command != "bundle" && command != "compile" && command != "profile" && command != "tune") {
    return arguments;
  }
  Translation result;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const size_t dashes = argument.starts_with("--") ? 2 : 1;
    const size_t equals = argument.find('=');
    const std::string name =
        argument.starts_with('-') ? argument.substr(0, equals).substr(dashes) : "";
    const bool has_value = equals != std::string::npos;
    const std::string value = has_value ? argument.substr(equals + 1) : "";
    const std::optional<bool> is_on = has_value ? parse_switch(value) : true;

    if (kWithValues.contains(name) && (has_value || i + 1 < arguments.size())) {
      result.add_value(kWithValues.at(name), has_value ? value : arguments[++i]);
    } else if (kSwitches.contains(name) && is_on) {
      result.add_switch(*is_on ? kSwitches.at(name).on : kSwitches.at(name).off);
    } else {
      result.keep(argument);
    }
  }
  return result.finish();
}

}  // namespace kiln::tool
