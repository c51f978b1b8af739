#include "compile/declared_inputs.h"

#include <algorithm>

#include "support/choices.h"
#include "support/errors.h"

namespace kiln::tool {

void DeclaredInputs::add_option(const Command& command, CompileOptions& options) {
  const auto take = [this, &options](const std::string& text) { declare(text, options); };
  command.option("--model-input", "", "", take).repeated().hidden();
}

/// NAME, NAME,TYPE,[N,N] or NAME,QTYPE,SCALE,OFFSET,[N,N].
void DeclaredInputs::declare(const std::string& text, CompileOptions& options) {
  const size_t bracket = text.rfind(",[");
  if (bracket == std::string::npos) {
    assign_once(types_, text, {});
    return;
  }
  const std::vector<std::string> fields = split(text.substr(0, bracket), ',');
  if (!text.ends_with(']') || (fields.size() != 2 && fields.size() != 4)) {
    throw UsageError("'" + text + "' is not NAME or NAME,TYPE,[N,N]");
  }
  const Choices<DType> types = {
      {"float", DType::kFloat32}, {"float16", DType::kFloat16}, {"bfloat16", DType::kBfloat16},
      {"int32", DType::kInt32},   {"int64", DType::kInt64},     {"bool", DType::kBool},
      {"int8q", DType::kInt8},    {"int16q", DType::kInt16},    {"int32q", DType::kInt32}};
  assign_once(types_, fields[0], std::optional(choose(fields[1], types)));
  std::vector<int64_t> shape;
  for (std::string size : split(text.substr(bracket + 2, text.size() - bracket - 3), ',')) {
    std::erase(size, ' ');
    shape.push_back(parse_integer(size));
  }
  assign_once(options.input_shapes, fields[0], shape);
}

void DeclaredInputs::check(const std::vector<Anchor>& inputs) const {
  for (const auto& [name, dtype] : types_) {
    const auto input = std::ranges::find(inputs, name, &Anchor::name);
    if (input == inputs.end()) fail("the model has no input '{}'", name);
    if (!dtype || dtype == input->dtype) continue;
    fail("input '{}' is {}, but -model-input says {}", name, dtype_name(input->dtype),
         dtype_name(*dtype));
  }
}

}  // namespace kiln::tool
