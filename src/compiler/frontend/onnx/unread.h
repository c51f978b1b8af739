#pragma once

#include <string_view>

// An attribute or an input that an importer has not read is an error, since the node would
// otherwise be computed without it. These are the exceptions.

namespace kiln::frontend::onnx {

bool may_leave_attribute(std::string_view op_type, std::string_view attribute);
bool may_leave_input(std::string_view op_type, int input);

}  // namespace kiln::frontend::onnx
