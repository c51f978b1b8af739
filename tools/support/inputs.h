#pragma once

#include <string>
#include <vector>

#include "kiln/io.h"
#include "support/options.h"

namespace kiln::tool {

/// What a command that runs a model is given.
struct InputArguments {
  /// Each is NAME=FILE, or FILE.
  std::vector<std::string> assignments;
  ImageOptions image;
  int threads = 0;
};

void add_image_options(const Command& command, ImageOptions& image);
/// Throws `UsageError` if they contradict each other.
void check_image_options(const ImageOptions& image);
void add_threads_option(const Command& command, int& threads);

/// `--input`, and those above.
void add_input_options(const Command& command, InputArguments& arguments);

/// Names that the package lacks are kept, for the runner to refuse.
NamedData read_inputs(const InputArguments& arguments, const Package& package);

}  // namespace kiln::tool
