#include "kiln/operators.h"

#include <fmt/format.h>

#include "commands.h"

namespace kiln::tool {
namespace {

void operators_command() {
  fmt::print("| Domain | Operator | From opset |\n|---|---|---|\n");
  for (const SupportedOperator& op : supported_operators()) {
    fmt::print("| {} | {} | {} |\n", op.domain, op.name, op.since);
  }
}

}  // namespace

void add_operators_command(const Command& program) {
  program.subcommand("operators", "List the ONNX operators that Kiln compiles")
      .on_run(operators_command);
}

}  // namespace kiln::tool
