#include "kiln/bundle.h"

#include <memory>

#include "commands.h"
#include "compile/declared_inputs.h"
#include "compile/model.h"
#include "support/choices.h"
#include "support/errors.h"
#include "support/outputs.h"
#include "support/process.h"

namespace kiln::tool {
namespace {

struct BundleArguments {
  ModelArguments model;
  DeclaredInputs declared;
  std::string folder;
  std::string processor;
  BundleOptions options;
};

/// From an architecture, or one of LLVM's triples.
std::string architecture_of(const std::string& target) {
  const std::string first = target.substr(0, target.find('-'));
  const std::string name = first == "arm64" ? "aarch64" : first;
  const bool is_linux = first == target || target.ends_with("-linux") || target.ends_with("-gnu");
  if ((name == "x86_64" || name == "aarch64") && is_linux && !target.ends_with("windows-gnu")) {
    return name;
  }
  throw UsageError("Kiln has no target '" + target +
                   "'; bundles are for Linux on x86_64 or aarch64");
}

void add_glow_options(const Command& command, BundleArguments& arguments) {
  const auto glow_option = [&](const std::string& name, const Take& take) {
    command.option(name, "", "", take).hidden();
  };
  const auto only = [](const Choices<bool>& choices) {
    return [=](const std::string& text) { choose(text, choices); };
  };
  arguments.declared.add_option(command, arguments.model.options);
  glow_option("--bundle-api", [&](const std::string& text) {
    arguments.options.weights_as_text |= choose<bool>(text, {{"static", true}, {"dynamic", false}});
  });
  glow_option("--mcpu", into(arguments.processor));
  // The object is position-independent, and so suits both.
  glow_option("--relocation-model", only({{"pic", true}, {"static", true}}));
  glow_option("--float-abi", only({{"hard", true}}));
  for (const char* name : {"--mattr", "--mabi", "--bundle-objects"}) {
    glow_option(name,
                [](const std::string&) { throw UsageError("Kiln's bundles do not have it"); });
  }
  const auto refuse = [] { throw UsageError("a bundle lists only its inputs and outputs"); };
  command.flag("--bundle-api-verbose", "", refuse).hidden();
}

void check_usage(const BundleArguments& arguments) {
  const std::string name = plain_spelling(arguments.processor);
  const bool is_arm = name.starts_with(plain_spelling("cortex-a")) || name.starts_with("neoverse");
  if (!name.empty() && name != "generic" && !(is_arm && arguments.options.target == "aarch64")) {
    throw UsageError("Kiln has no target -mcpu=" + arguments.processor +
                     "; a bundle is for any x86_64 or aarch64 processor, as -target says");
  }
  for (const char* flag : {"--favor-size", "--repeats"}) {
    if (!arguments.model.given.contains(flag)) continue;
    throw UsageError(std::string(flag) + " has no effect on a bundle");
  }
}

void bundle_command(BundleArguments& arguments) {
  check_usage(arguments);
  if (arguments.options.name.empty()) {
    arguments.options.name =
        bundle_name(std::filesystem::path(package_name(arguments.model.files[0])).stem().string());
  }
  const Package package = open_model(arguments.model);
  arguments.declared.check(package.inputs());
  while_writing([&] {
    const NewFolders folders(arguments.folder);
    write_bundle(package, arguments.folder, arguments.options);
  });
}

}  // namespace

void add_bundle_command(const Command& program) {
  const auto arguments = std::make_shared<BundleArguments>();
  BundleOptions& options = arguments->options;
  const Command command =
      program.subcommand("bundle", "Compile a model to an object file, a C header and weights");
  add_model_options(command, Takes::kOnnxOrPackage, arguments->model);
  command.option("-o,--output", "DIR", "The folder to write to", into(arguments->folder))
      .required();
  command.option("--name", "NAME", "Of the files and the function (default: the model's)",
                 into(options.name));
  command.option("--entry", "NAME", "Another name for the function", into(options.entry));
  command.option("--target", "ARCH", "x86_64 or aarch64 (default: this machine's)",
                 [&](const std::string& text) { options.target = architecture_of(text); });
  command.flag("--weights-text", "Write the weights as text too, to include in a C array",
               sets(options.weights_as_text));
  add_glow_options(command, *arguments);
  command.examples({"bundle model.onnx -o bundle --dim batch=1 --name net"});
  command.on_run([arguments] { bundle_command(*arguments); });
}

}  // namespace kiln::tool
