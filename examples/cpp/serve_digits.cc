// Sends the compiled digits example many requests at once, which the runner joins into batches.

#include <kiln/runner.h>

#include <algorithm>
#include <iostream>

using namespace std::chrono_literals;

namespace {

/// A vertical stroke, two pixels wide.
kiln::Tensor draw_one() {
  kiln::Tensor image(kiln::DType::kFloat32, {1, 1, 8, 8});
  const std::span<float> pixels = image.elements<float>();
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i % 8 == 3 || i % 8 == 4 ? 1 : 0;
  return image;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: serve_digits digits.kiln\n";
    return 2;
  }
  try {
    const kiln::Runner runner(
        kiln::Package::load(argv[1]),
        {.batching = kiln::Batching{.axis = "batch", .max_size = 8, .timeout = 1s}});

    const auto deadline = std::chrono::steady_clock::now() + 30s;
    std::vector<std::future<kiln::NamedData>> futures;
    for (int i = 0; i < 32; ++i) {
      futures.push_back(runner.run_async({{"image", draw_one()}}, {.deadline = deadline}));
    }
    for (std::future<kiln::NamedData>& future : futures) {
      const kiln::NamedData outputs = future.get();
      const auto scores = outputs.at("probabilities").tensor().elements<float>();
      std::cout << std::ranges::max_element(scores) - scores.begin();
    }

    const kiln::Statistics statistics = runner.statistics();
    std::cout << '\n' << statistics.completed << " requests in " << statistics.runs << " runs\n";
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
