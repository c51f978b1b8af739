#include "support/inputs.h"

#include <limits>

#include "support/choices.h"
#include "support/errors.h"

namespace kiln::tool {
namespace {

using Fit = ImageOptions::Fit;

float parse_float(const std::string& text) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(parse_number(text, -kLargest, kLargest));
}

Take into_channels(std::vector<float>& values) {
  return [&values](const std::string& text) {
    values.clear();
    for (const std::string& part : split(text, ',')) values.push_back(parse_float(part));
  };
}

/// Names and paths can both contain '=', so the longest name that fits is the one meant.
const Anchor* assigned_input(const std::string& assignment, const Package& package) {
  const Anchor* best = nullptr;
  for (const Anchor& input : package.inputs()) {
    if (assignment.starts_with(input.name + '=') &&
        (!best || input.name.size() > best->name.size())) {
      best = &input;
    }
  }
  return best;
}

/// Whether it is a path alone, which may have an '=' of its own.
bool names_no_input(const std::string& assignment) {
  std::error_code unknown;
  return assignment.find('=') == std::string::npos || std::filesystem::exists(assignment, unknown);
}

Datum to_datum(const Anchor& input, std::vector<Tensor> tensors) {
  if (input.kind == Kind::kTensor) {
    if (tensors.size() > 1) fail("input '{}' is given twice", input.name);
    return std::move(tensors[0]);
  }
  return with_prefix("input '" + input.name + "'",
                     [&] { return Datum(input.kind, std::move(tensors)); });
}

}  // namespace

void add_image_options(const Command& program, ImageOptions& image) {
  const Command command = program.group("Images");
  image.fit = Fit::kCrop;
  command.option("--image-white", "X", "The value of a white pixel (default: 1)",
                 [&](const std::string& text) { image.white = parse_float(text); });
  command.option("--image-mean", "R,G,B", "Then subtracted from the channels",
                 into_channels(image.mean));
  command.option("--image-std", "R,G,B", "Then divides the channels", into_channels(image.stddev));
  command.option(
      "--image-fit", "MODE", "For an image of another size: crop (the default), stretch or exact",
      into_choice<Fit>(image.fit,
                       {{"crop", Fit::kCrop}, {"stretch", Fit::kStretch}, {"exact", Fit::kExact}}));
  command.option("--image-resize", "N", "Scale the shorter side to N pixels before cropping",
                 into(image.shorter_side, 1, 1 << 14));
  command.flag("--image-bgr", "The input takes blue first", sets(image.bgr));
}

void check_image_options(const ImageOptions& image) {
  if (image.shorter_side > 0 && image.fit != Fit::kCrop) {
    throw UsageError("--image-resize applies only to --image-fit crop");
  }
}

void add_threads_option(const Command& command, int& threads) {
  command.option("--threads", "N", "Threads to run on (default: every core)",
                 into(threads, 0, 4096));
}

void add_input_options(const Command& command, InputArguments& arguments) {
  const auto assign = [&](const std::string& text) { arguments.assignments.push_back(text); };
  command
      .option("--input", "[NAME=]FILE",
              "An input: .npy, .pb, .raw, .bin, .png or .jpg. A model's only input needs no name.",
              assign)
      .repeated();
  add_image_options(command, arguments.image);
  add_threads_option(command, arguments.threads);
}

NamedData read_inputs(const InputArguments& arguments, const Package& package) {
  check_image_options(arguments.image);
  NamedData inputs;
  std::map<const Anchor*, std::vector<Tensor>> tensors;
  for (const std::string& assignment : arguments.assignments) {
    if (const Anchor* input = assigned_input(assignment, package)) {
      const std::string file = assignment.substr(input->name.size() + 1);
      tensors[input].push_back(read_input(file, *input, arguments.image));
    } else if (names_no_input(assignment)) {
      if (package.inputs().size() != 1) {
        throw UsageError(
            fmt::format("--input: '{}' lacks an '=', and the model has {} inputs; give NAME=FILE",
                        assignment, package.inputs().size()));
      }
      const Anchor& only = package.inputs().front();
      tensors[&only].push_back(read_input(assignment, only, arguments.image));
    } else {
      inputs[assignment.substr(0, assignment.find('='))] = Tensor();
    }
  }
  for (auto& [input, items] : tensors) inputs[input->name] = to_datum(*input, std::move(items));
  return inputs;
}

}  // namespace kiln::tool
