// Runs output = A * weights + B in three ways, with the weights as a tensor blob that the load
// program binds. examples/scale_and_add/make_package.py makes the program.

#include <kiln/runner.h>
#include <kiln/session.h>

#include <array>
#include <cstdio>

namespace {

using Pair = std::array<float, 2>;

kiln::Tensor view(const Pair& values) {
  return kiln::Tensor::view(kiln::DType::kFloat32, {2}, values.data());
}

void print(const char* way, const kiln::Datum& output) {
  const std::span<const float> values = output.tensor().elements<float>();
  std::printf("%s: %.1f %.1f\n", way, values[0], values[1]);
}

void run(const char* program) {
  const Pair weights = {2, 3};
  const Pair a = {1, 2};
  const Pair b = {10, 20};
  std::vector<kiln::Blob> blobs = kiln::read_blobs(program);
  blobs.push_back(kiln::Blob::of_tensor("weights", view(weights)));
  const kiln::Package package = kiln::Package::from_blobs(blobs);
  const kiln::NamedData inputs = {{"A", view(a)}, {"B", view(b)}};

  const kiln::Runner runner(package);
  print("blocking", runner.run(inputs).at("output"));
  print("asynchronous", runner.run_async(inputs).get().at("output"));

  using Role = kiln::Program::Role;
  kiln::Session session(package);
  const auto main_anchors = kiln::AnchorFilter::by_flow(Role::kMain);
  session.bind_inputs(main_anchors,
                      [&](const kiln::Anchor& input) { return inputs.at(input.name); });
  session.bind_outputs(main_anchors, [](const kiln::Anchor&, const kiln::Datum& output) {
    print("callbacks", output);
  });
  session.run_flow(Role::kLoad);
  session.run_flow(Role::kMain);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: scale_and_add PROGRAM.kiln\n", stderr);
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const kiln::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
