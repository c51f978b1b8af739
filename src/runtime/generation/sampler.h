#pragma once

#include <random>
#include <span>
#include <vector>

#include "kiln/generator.h"

namespace kiln::generation {

/// Chooses one request's tokens.
class Sampler {
 public:
  /// Throws if an option is out of range.
  explicit Sampler(const GenerationOptions& options);

  /// It may change the logits. Throws if they hold a NaN, or give no token a chance.
  int64_t choose(std::span<float> logits, std::span<const int64_t> history);

 private:
  struct Candidate {
    float weight;
    int32_t token;
  };

  void penalize(std::span<float> logits, std::span<const int64_t> history) const;
  void keep_likeliest(std::vector<Candidate>& candidates) const;

  double repetition_penalty_;
  double temperature_;
  int64_t top_k_;
  double top_p_;
  double min_p_;
  std::mt19937_64 random_;
};

}  // namespace kiln::generation
