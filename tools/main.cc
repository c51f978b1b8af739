#include "commands.h"
#include "glow.h"
#include "kiln/io.h"
#include "support/process.h"

int main(int argc, char** argv) {
  using namespace kiln::tool;
  prepare_process();
  kiln::protect_inputs();
  const auto declare = [](const Command& program) {
    add_compile_command(program);
    add_bundle_command(program);
    add_run_command(program);
    add_chat_command(program);
    add_serve_command(program);
    add_bench_command(program);
    add_inspect_command(program);
    add_verify_command(program);
    add_profile_command(program);
    add_tune_command(program);
    add_weights_command(program);
    add_devices_command(program);
    add_operators_command(program);
    program.examples({"compile model.onnx", "run model.kiln --input x.npy", "bench --help"});
  };
  return run_program("kiln", "Kiln compiles ONNX models ahead of time, and runs them.",
                     translate_glow_flags({argv + 1, argv + argc}), declare);
}
