#include "runtime/generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/error.h"
#include "kernels/cpu/index/extremes.h"

namespace kiln::generation {
namespace {

/// Of the likeliest token's probability. A whole vocabulary of rarer ones has under a millionth.
constexpr double kNegligible = 1e-12;

void require(bool holds, std::string_view name, std::string_view range, auto value) {
  if (!holds) fail("{} must be {}, not {}", name, range, value);
}

double default_temperature(const GenerationOptions& options) {
  return options.top_k != 0 || options.top_p != 1 || options.min_p != 0 || options.seed ? 1 : 0;
}

/// A NaN counts as the largest.
int64_t likeliest(std::span<const float> logits) {
  ThreadPool calling_thread(1);
  Workspace workspace(calling_thread);
  int64_t best = 0;
  cpu::arg_extreme({1, std::ssize(logits), 1}, true, false, logits.data(), &best, workspace);
  return best;
}

}  // namespace

Sampler::Sampler(const GenerationOptions& options)
    : repetition_penalty_(options.repetition_penalty),
      temperature_(options.temperature.value_or(default_temperature(options))),
      top_k_(options.top_k),
      top_p_(options.top_p),
      min_p_(options.min_p),
      random_(options.seed ? *options.seed : std::random_device()()) {
  require(repetition_penalty_ > 0 && std::isfinite(repetition_penalty_), "repetition_penalty",
          "above 0", repetition_penalty_);
  require(temperature_ >= 0 && std::isfinite(temperature_), "temperature", "0 or more",
          temperature_);
  require(top_k_ >= 0, "top_k", "0 or more", top_k_);
  require(top_p_ > 0 && top_p_ <= 1, "top_p", "above 0 and at most 1", top_p_);
  require(min_p_ >= 0 && min_p_ <= 1, "min_p", "from 0 to 1", min_p_);
}

int64_t Sampler::choose(std::span<float> logits, std::span<const int64_t> history) {
  if (repetition_penalty_ != 1) penalize(logits, history);
  const int64_t best = likeliest(logits);
  const float largest = logits[best];
  if (!std::isfinite(largest)) fail("the model gave token {} a logit of {}", best, largest);
  if (temperature_ == 0) return best;

  std::vector<Candidate> candidates;
  const double least = std::log(kNegligible);
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    const double exponent = (logits[token] - largest) / temperature_;
    if (exponent >= least) candidates.push_back({std::exp(static_cast<float>(exponent)), token});
  }
  keep_likeliest(candidates);
  std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.weight < min_p_; });

  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  // The standard's distributions differ between libraries.
  double left = static_cast<double>(random_() >> 11) * 0x1p-53 * total;
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return best;
}

void Sampler::penalize(std::span<float> logits, std::span<const int64_t> history) const {
  std::vector<bool> is_penalized(logits.size());
  for (const int64_t token : history) {
    if (is_penalized[token]) continue;
    is_penalized[token] = true;
    logits[token] *=
        static_cast<float>(logits[token] > 0 ? 1 / repetition_penalty_ : repetition_penalty_);
  }
}

void Sampler::keep_likeliest(std::vector<Candidate>& candidates) const {
  const auto is_likelier = [](const Candidate& a, const Candidate& b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
  };
  if (top_k_ > 0 && top_k_ < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + top_k_, is_likelier);
    candidates.resize(top_k_);
  }
  if (top_p_ == 1) return;
  double wanted = 0;
  for (const Candidate& candidate : candidates) wanted += top_p_ * candidate.weight;
  // A few tokens usually hold most of the probability, so the rest need not be sorted.
  auto kept = candidates.begin();
  for (int64_t step = 64; wanted > 0 && kept != candidates.end(); step *= 8) {
    const auto sorted = std::ranges::next(kept, step, candidates.end());
    std::partial_sort(kept, sorted, candidates.end(), is_likelier);
    for (; wanted > 0 && kept != sorted; ++kept) wanted -= kept->weight;
  }
  candidates.erase(kept, candidates.end());
}

}  // namespace kiln::generation
