// The command line. Only this file includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <new>

#include "commands.h"
#include "text.h"

namespace kiln::tool {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2 };

/// A value of an option that takes NAME=VALUE.
struct Assignment {
  std::string name;
  std::string value;
};

/// Splits at the first '=', or at the last if the value cannot contain one.
Assignment split_assignment(const std::string& text, bool at_last) {
  const size_t at = at_last ? text.rfind('=') : text.find('=');
  if (at == std::string::npos) throw CLI::ValidationError("'" + text + "' lacks an '='");
  return {text.substr(0, at), text.substr(at + 1)};
}

int64_t parse_size(const std::string& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0) {
    throw CLI::ValidationError("'" + text + "' is not a size");
  }
  return size;
}

std::vector<int64_t> parse_shape(const std::string& text) {
  std::vector<int64_t> shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string size = text.substr(start, text.find(',', start) - start);
    shape.push_back(size == "?" || size == "-1" ? Axis::kDynamic : parse_size(size));
    start += size.size() + 1;
  }
  return shape;
}

/// Adds an option that can be repeated, with one value each time.
void add_repeated(CLI::App& command, const std::string& name, const std::string& form,
                  const std::string& help, const std::function<void(const std::string&)>& take) {
  command.add_option(name)
      ->description(help)
      ->type_name(form)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

template <class Value>
void assign_once(std::map<std::string, Value>& values, const std::string& name, Value value) {
  if (!values.emplace(name, std::move(value)).second) {
    throw CLI::ValidationError("'" + name + "' is given twice");
  }
}

enum class Takes { kOnnx, kOnnxOrPackage };

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, Takes takes,
                      ModelArguments& model) {
  CLI::App& command = *app.add_subcommand(name, help);
  if (takes == Takes::kOnnx) {
    command
        .add_option_function<std::string>(
            "MODEL", [&](const std::string& file) { model.files = {file}; }, "An ONNX file")
        ->type_name("")
        ->required();
  } else {
    command.add_option("MODEL", model.files, "An ONNX file, or the files of a package")
        ->type_name("")
        ->required();
  }
  command.add_option("--backend", model.options.backend, "What to compile for (default: cpu)")
      ->check(CLI::IsMember({"cpu", "reference"}))
      ->each([&](const std::string&) { model.backend_given = true; });
  add_repeated(command, "--dim", "NAME=N", "The size of a dynamic axis", [&](const auto& text) {
    const auto [axis, size] = split_assignment(text, true);
    assign_once(model.options.dims, axis, parse_size(size));
  });
  add_repeated(command, "--shape", "NAME=N,?,N",
               "The shape of an input that has none; ? is any size", [&](const auto& text) {
                 const auto [input, shape] = split_assignment(text, true);
                 assign_once(model.options.input_shapes, input, parse_shape(shape));
               });
  add_repeated(command, "--freeze", "NAME=FILE", "Make an input a constant, from .npy or .pb",
               [&](const auto& text) {
                 const auto [input, file] = split_assignment(text, false);
                 assign_once(model.frozen_files, input, file);
               });
  command.add_flag("--favor-size", model.options.favor_size,
                   "Keep weights at their own size, where a larger form is faster");
  return command;
}

void add_run_options(CLI::App& command, InputArguments& inputs, int& threads) {
  add_repeated(command, "--input", "NAME=FILE", "An input: .npy, .pb, .raw, .bin, .png or .jpg",
               [&](const auto& text) {
                 split_assignment(text, false);
                 inputs.assignments.push_back(text);
               });
  command.add_option("--image-white", inputs.image.white,
                     "The value of a white pixel (default: 1)");
  command.add_option("--image-mean", inputs.image.mean, "Then subtracted from the channels")
      ->type_name("R,G,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--image-std", inputs.image.stddev, "Then divides the channels")
      ->type_name("R,G,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--threads", threads, "Threads to run on (default: every core)")
      ->check(CLI::Range(0, 4096).description(""));
}

/// What the options of all commands are parsed into.
struct Arguments {
  ModelArguments model;
  std::string output;
  RunArguments run;
  BenchArguments bench;
  InspectArguments inspect;
  VerifyArguments verify;
};

void add_commands(CLI::App& app, Arguments& all) {
  ModelArguments& model = all.model;

  CLI::App& compile =
      add_command(app, "compile", "Compile a model to a package", Takes::kOnnx, model);
  compile.add_option("-o,--output", all.output, "The package to write")
      ->type_name("FILE")
      ->required();
  compile.callback([&] { compile_command(model, all.output); });

  CLI::App& run = add_command(app, "run", "Run a model once, and write its outputs as .npy files",
                              Takes::kOnnxOrPackage, model);
  add_run_options(run, all.run.inputs, all.run.threads);
  run.add_option("--output-dir", all.run.output_dir, "Where to write (default: here)")
      ->type_name("DIR");
  run.add_option("--trace", all.run.trace, "Write each layer's time as a Chrome trace")
      ->type_name("FILE");
  run.callback([&] { run_command(model, all.run); });

  CLI::App& bench = add_command(app, "bench", "Measure latency, memory and each layer's time",
                                Takes::kOnnxOrPackage, model);
  add_run_options(bench, all.bench.inputs, all.bench.threads);
  CLI::Option* seconds =
      bench.add_option("--seconds", all.bench.seconds, "How long to measure (default: 1)")
          ->check(CLI::Range(0.0, 86400.0).description(""));
  bench.add_option("--runs", all.bench.runs, "How many runs to measure")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->excludes(seconds);
  bench.add_flag("--json", all.bench.json, "Print JSON");
  bench.callback([&] { bench_command(model, all.bench); });

  CLI::App& inspect = add_command(app, "inspect", "List inputs, outputs, partitions and layers",
                                  Takes::kOnnxOrPackage, model);
  inspect.add_flag("--json", all.inspect.json, "Print JSON");
  inspect.add_option("--dot", all.inspect.dot, "Write the layers as a Graphviz graph")
      ->type_name("FILE");
  inspect.callback([&] { inspect_command(model, all.inspect); });

  CLI::App& verify = add_command(
      app, "verify", "Compare the compiled model with the unoptimized one", Takes::kOnnx, model);
  add_run_options(verify, all.verify.inputs, all.verify.threads);
  verify
      .add_option_function<double>(
          "--tolerance", [&](double value) { all.verify.tolerance = value; },
          "The error allowed, as a share of a tensor's largest value")
      ->check(CLI::Range(0.0, 1.0).description(""));
  verify.callback([&] { verify_command(model, all.verify); });

  app.add_subcommand("operators", "List the ONNX operators that Kiln compiles")
      ->callback(operators_command);
}

int report(std::string_view message, ExitStatus status) {
  std::fprintf(stderr, "kiln: %s\n", printable(message, true).c_str());
  return status;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Kiln compiles ONNX models ahead of time, and runs them.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  add_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return report(std::string(error.what()) + "\nRun with --help for more.", kWrongUsage);
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  return std::fflush(stdout) == 0 ? kDone : report("cannot write to standard output", kFailed);
}

}  // namespace
}  // namespace kiln::tool

int main(int argc, char** argv) {
  using kiln::tool::kFailed;
  using kiln::tool::report;
  try {
    return kiln::tool::parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}
