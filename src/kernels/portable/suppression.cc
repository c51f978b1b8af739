#include "common/op_defs/suppression.h"

#include <algorithm>

#include "kernels/portable/boxes.h"
#include "kernels/portable/fallbacks.h"
#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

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

}  // namespace

void non_max_suppression(const NonMaxSuppression& op, KernelCall& call) {
  const Suppression job(call);
  const int64_t rows = job.rows, box_count = job.box_count, limit = job.limit;
  const float* scores = job.scores;
  auto* heap = call.workspace().scratch<Candidate>(rows == 0 ? 0 : box_count);
  auto* taken = call.workspace().scratch<Box>(rows == 0 ? 0 : limit);
  Ints selected;
  for (int64_t row = 0; row < rows; ++row, scores += box_count) {
    const int64_t batch = row / job.classes;
    Candidate* end = heap;
    for (int64_t box = 0; box < box_count; ++box) {
      const float score = scores[box];
      if (job.admits(score)) *end++ = {score, box};
    }
    std::make_heap(heap, end);
    for (int64_t count = 0; count < limit && end != heap;) {
      std::pop_heap(heap, end--);
      const Box box = read_box(job.boxes + (batch * box_count + end->box) * 4, op.centered);
      const auto hides_it = [&](const Box& other) {
        return overlap_exceeds(box, other, job.max_overlap);
      };
      if (std::any_of(taken, taken + count, hides_it)) continue;
      taken[count++] = box;
      selected.insert(selected.end(), {batch, row % job.classes, end->box});
    }
  }
  const int64_t count = std::ssize(selected) / 3;
  call.bind({&count, 1});
  std::copy(selected.begin(), selected.end(), call.output(0).as<int64_t>());
}

Suppression::Suppression(KernelCall& call)
    : boxes(read_as<float>(call.input(0), call)),
      scores(read_as<float>(call.input(1), call)),
      classes(call.input(1).dim(1)),
      box_count(call.input(1).dim(2)),
      limit(std::clamp<int64_t>(*call.input(2).as<int64_t>(), 0, box_count)),
      rows(limit == 0 ? 0 : call.input(1).dim(0) * classes),
      max_overlap(*read_as<float>(call.input(3), call)),
      score_threshold(call.has_input(4) ? read_as<float>(call.input(4), call) : nullptr) {
  if (!(max_overlap >= 0 && max_overlap <= 1)) {
    fail("the overlap threshold must be between 0 and 1, but is {}", max_overlap);
  }
}

struct SuppressionKernels {
  static constexpr std::array kEntries = {kernel<NonMaxSuppression, non_max_suppression>()};
};

KernelList suppression_kernels() { return list_of<SuppressionKernels>(); }

}  // namespace kiln::portable
