// Compiles or loads a model, runs it on .npy files, and writes output_0.npy, output_1.npy...

#include <kiln/compiler.h>
#include <kiln/error.h>
#include <kiln/io.h>
#include <kiln/runner.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: run_model MODEL OUTPUT_FOLDER [INPUT.npy]...\n";
    return 2;
  }
  const std::filesystem::path model = argv[1];
  const std::filesystem::path folder = argv[2];
  try {
    const kiln::Package package =
        kiln::Package::is_package_file(model) ? kiln::Package::load(model) : kiln::compile(model);

    std::vector<kiln::Datum> inputs;
    for (int i = 3; i < argc; ++i) inputs.emplace_back(kiln::read_tensor(argv[i]));
    const std::vector<kiln::Datum> outputs = kiln::Runner(package).run_in_order(inputs);

    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::filesystem::path file = folder / ("output_" + std::to_string(i) + ".npy");
      kiln::write_npy(file, outputs[i].tensor());
      std::cout << package.outputs()[i].name << ": " << file.string() << '\n';
    }
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
