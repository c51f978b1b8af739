#include "common/op_defs/summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <new>

#include "kernels/interface/kernel.h"

// The loops here have fixed lengths and no branches, so that compilers vectorize them.

namespace kiln::portable {
namespace {

constexpr int kBlock = 256;
constexpr int32_t kInfinityBits = 0x7F800000;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Counting the same bin twice in a row stalls, and half of what follows a ReLU is 0. So zeros are
/// dealt over spare bins, and so are the values that are not finite.
constexpr int kSpares = 16;
constexpr int kZeroBins = 2 * Summary::kBins;
constexpr int kNonFiniteBins = kZeroBins + kSpares;
constexpr int kAllBins = kNonFiniteBins + kSpares;

/// Few enough values for 32-bit counts, and for the cache to keep between the two passes.
constexpr int64_t kChunk = int64_t{1} << 17;

int32_t magnitude_bits(float x) { return std::bit_cast<int32_t>(x) & 0x7FFFFFFF; }

/// Calls `visit(block, count)` with `kBlock` values, of which those past `count` repeat the last.
template <class Visit>
void for_each_block(std::span<const float> values, const Visit& visit) {
  for (; values.size() >= kBlock; values = values.subspan(kBlock)) visit(values.data(), kBlock);
  if (values.empty()) return;
  std::array<float, kBlock> padded;
  std::fill(std::ranges::copy(values, padded.begin()).out, padded.end(), values.back());
  visit(padded.data(), static_cast<int>(values.size()));
}

void find_range(std::span<const float> values, Summary& summary) {
  std::array<float, kBlock> lows;
  std::array<float, kBlock> highs;
  lows.fill(kInfinity);
  highs.fill(-kInfinity);
  for_each_block(values, [&](const float* block, int /*count*/) {
    for (int i = 0; i < kBlock; ++i) {
      // An infinity becomes NaN, which loses every comparison.
      const float x = block[i] + block[i] * 0;
      lows[i] = x < lows[i] ? x : lows[i];
      highs[i] = x > highs[i] ? x : highs[i];
    }
  });
  // Adding 0 drops the sign of a zero.
  summary.min = std::ranges::min(lows) + 0.0F;
  summary.max = std::ranges::max(highs) + 0.0F;
  const float reach = std::max(-summary.min, summary.max);
  if (reach > 0) summary.exponent = std::max(std::ilogb(reach) + 1, Summary::kMinExponent);
}

void count_values(std::span<const float> values, Summary& summary) {
  const float bins_per_unit =
      std::ldexp(1.0F, Summary::kBinsLog2 - static_cast<int>(summary.exponent));
  std::array<int32_t, kAllBins> counts{};
  for_each_block(values, [&](const float* block, int count) {
    std::array<int32_t, kBlock> bins;
    for (int i = 0; i < kBlock; ++i) {
      const int32_t bits = magnitude_bits(block[i]);
      const int32_t finite = -static_cast<int32_t>(bits < kInfinityBits);
      const int32_t ordinary = finite & -static_cast<int32_t>(bits != 0);
      const int32_t bin =
          static_cast<int32_t>(std::bit_cast<float>(bits & finite) * bins_per_unit) +
          (Summary::kBins & (std::bit_cast<int32_t>(block[i]) >> 31));
      const int32_t spare = kZeroBins + (kSpares & ~finite) + (i & (kSpares - 1));
      bins[i] = (bin & ordinary) | (spare & ~ordinary);
    }
    for (int i = 0; i < count; ++i) ++counts[bins[i]];
  });
  std::copy_n(counts.begin(), Summary::kBins, summary.counts[0].begin());
  std::copy_n(counts.begin() + Summary::kBins, Summary::kBins, summary.counts[1].begin());
  for (int i = 0; i < kSpares; ++i) {
    summary.zeros += counts[kZeroBins + i];
    summary.non_finite += counts[kNonFiniteBins + i];
  }
}

void summarize(const Summarize& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  Workspace& work = call.workspace();
  const int64_t chunks = ceil_div(x.size, kChunk);
  const int workers = chunks > 1 ? work.workers() : 1;
  Summary* totals = work.scratch<Summary>(workers);
  Summary* parts = work.scratch<Summary>(workers);
  std::uninitialized_default_construct_n(totals, workers);
  const auto add_chunk = [&](int64_t chunk, int worker) {
    const std::span<const float> values(x.as<float>() + chunk * kChunk,
                                        std::min(kChunk, x.size - chunk * kChunk));
    Summary& part = *new (parts + worker) Summary;
    find_range(values, part);
    count_values(values, part);
    totals[worker].merge(part);
  };
  if (chunks == 1) {
    add_chunk(0, 0);
  } else {
    work.parallel_for(chunks, add_chunk);
  }
  for (int worker = 1; worker < workers; ++worker) totals[0].merge(totals[worker]);
  std::copy_n(reinterpret_cast<const uint8_t*>(totals), sizeof(Summary),
              call.output(0).as<uint8_t>());
}

}  // namespace

struct SummaryKernels {
  static constexpr std::array kEntries = {kernel<Summarize, summarize>()};
};

KernelList summary_kernels() { return list_of<SummaryKernels>(); }

}  // namespace kiln::portable
