#pragma once

#include <optional>
#include <string>

#include "model.h"

// Each command prints its results, and throws `Error` if it fails.

namespace kiln::tool {

void compile_command(const ModelArguments& model, const std::string& output);

struct RunArguments {
  InputArguments inputs;
  std::string output_dir = ".";
  std::string trace;
  int threads = 0;
};
void run_command(const ModelArguments& model, const RunArguments& arguments);

struct BenchArguments {
  InputArguments inputs;
  double seconds = 1;
  /// If not 0, replaces `seconds`.
  int runs = 0;
  int threads = 0;
  bool json = false;
};
void bench_command(ModelArguments model, const BenchArguments& arguments);

struct InspectArguments {
  std::string dot;
  bool json = false;
};
void inspect_command(const ModelArguments& model, const InspectArguments& arguments);

struct VerifyArguments {
  InputArguments inputs;
  std::optional<double> tolerance;
  int threads = 0;
};
void verify_command(const ModelArguments& model, const VerifyArguments& arguments);

void operators_command();

}  // namespace kiln::tool
