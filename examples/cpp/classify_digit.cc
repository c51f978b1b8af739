// Runs the compiled digits example on an image in memory. It needs only the runtime library.

#include <kiln/error.h>
#include <kiln/runner.h>

#include <algorithm>
#include <array>
#include <iostream>

// clang-format off
constexpr std::array<float, 64> kSeven = {
    0, 0, 1, 1, 1, 1, 1, 0,
    0, 0, 0, 0, 0, 1, 1, 0,
    0, 0, 0, 0, 0, 1, 0, 0,
    0, 0, 1, 1, 1, 1, 1, 0,
    0, 0, 0, 0, 1, 0, 0, 0,
    0, 0, 0, 1, 1, 0, 0, 0,
    0, 0, 0, 1, 0, 0, 0, 0,
    0, 0, 1, 1, 0, 0, 0, 0,
};
// clang-format on

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: classify_digit digits.kiln\n";
    return 2;
  }
  try {
    const kiln::Runner runner(kiln::Package::load(argv[1]), {.threads = 1});
    const auto image = kiln::Tensor::view(kiln::DType::kFloat32, {1, 1, 8, 8}, kSeven.data());
    const kiln::NamedData outputs = runner.run({{"image", image}});
    const auto scores = outputs.at("probabilities").tensor().elements<float>();
    std::cout << std::max_element(scores.begin(), scores.end()) - scores.begin() << '\n';
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
