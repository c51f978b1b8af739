#include "common/op_defs/suppression.h"

#include <algorithm>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

struct BoxExtent {
  float low;
  float high;

  float overlap(const BoxExtent& other) const {
    return std::max(std::min(high, other.high) - std::max(low, other.low), 0.0F);
  }
};

struct Box {
  BoxExtent first;
  BoxExtent second;
  float area;
};

Box read_box(const float* numbers, bool centered) {
  const auto interval = [&](float a, float b) {
    return centered ? BoxExtent{a - b / 2, a + b / 2} : BoxExtent{std::min(a, b), std::max(a, b)};
  };
  const BoxExtent first = interval(numbers[0], numbers[2]);
  const BoxExtent second = interval(numbers[1], numbers[3]);
  return {first, second, (first.high - first.low) * (second.high - second.low)};
}

bool overlap_exceeds(const Box& a, const Box& b, float threshold) {
  const float shared = a.first.overlap(b.first) * a.second.overlap(b.second);
  return shared > 0 && shared / (a.area + b.area - shared) > threshold;
}

struct Candidate {
  float score;
  int64_t box;

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }
};

void non_max_suppression(const NonMaxSuppression& op, KernelCall& call) {
  const TensorView shape = call.input(1);
  const int64_t box_count = shape.dim(2);
  const float* boxes = read_as<float>(call.input(0), call);
  const float* scores = read_as<float>(call.input(1), call);
  const int64_t limit = std::clamp<int64_t>(*call.input(2).as<int64_t>(), 0, box_count);
  const float max_overlap = *read_as<float>(call.input(3), call);
  const float* score_threshold = call.has_input(4) ? read_as<float>(call.input(4), call) : nullptr;
  if (!(max_overlap >= 0 && max_overlap <= 1)) {
    fail("the overlap threshold must be between 0 and 1, but is {}", max_overlap);
  }

  const int64_t rows = limit == 0 ? 0 : shape.dim(0) * shape.dim(1);
  auto* heap = call.workspace().scratch<Candidate>(rows == 0 ? 0 : box_count);
  auto* taken = call.workspace().scratch<Box>(rows == 0 ? 0 : limit);
  Ints selected;
  for (int64_t row = 0; row < rows; ++row, scores += box_count) {
    const int64_t batch = row / shape.dim(1);
    Candidate* end = heap;
    for (int64_t box = 0; box < box_count; ++box) {
      const float score = scores[box];
      if (score_threshold ? score > *score_threshold : score == score) *end++ = {score, box};
    }
    std::make_heap(heap, end);
    for (int64_t count = 0; count < limit && end != heap;) {
      std::pop_heap(heap, end--);
      const Box box = read_box(boxes + (batch * box_count + end->box) * 4, op.centered);
      const auto hides_it = [&](const Box& other) {
        return overlap_exceeds(box, other, max_overlap);
      };
      if (std::any_of(taken, taken + count, hides_it)) continue;
      taken[count++] = box;
      selected.insert(selected.end(), {batch, row % shape.dim(1), end->box});
    }
  }
  const int64_t count = std::ssize(selected) / 3;
  call.bind({&count, 1});
  std::copy(selected.begin(), selected.end(), call.output(0).as<int64_t>());
}

}  // namespace

KernelList suppression_kernels() { return {kernel<NonMaxSuppression, non_max_suppression>()}; }

}  // namespace kiln::portable
