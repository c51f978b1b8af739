#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln::cpu {

/// A set of processor features. Each bit stands for all that some kernel needs: `kAvx2` includes
/// FMA, for example.
enum class Features : uint32_t {
  kNone = 0,
  kNeon = 1 << 0,
  kNeonDot = 1 << 1,
  kSse4 = 1 << 2,
  kAvx2 = 1 << 3,
  kAvxVnni = 1 << 4,
  kAvx512 = 1 << 5,
  kAvx512Vnni = 1 << 6,
  kAmxInt8 = 1 << 7,
  /// Zen or Zen 2, which some kernels are tuned for. It adds no instructions.
  kEarlyZen = 1 << 8,
  kNeonBf16 = 1 << 9,
  kAvx512Bf16 = 1 << 10,
  kAmxBf16 = 1 << 11,
  /// It too adds no instructions.
  kZen5 = 1 << 12,
};

constexpr Features operator|(Features a, Features b) {
  return static_cast<Features>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

constexpr bool has_all(Features set, Features wanted) { return (set | wanted) == set; }

/// A name for some features, as `KILN_CPU` takes it.
struct InstructionSet {
  std::string_view name;
  Features features = Features::kNone;
};

/// Those that this processor has, from the slowest to the fastest.
std::vector<InstructionSet> supported_instruction_sets();

/// The fastest, unless the environment variable KILN_CPU names another that the processor has.
InstructionSet default_instruction_set();

/// What the tuned kernels may use. Only tests change it.
inline std::atomic<Features>& active_features() {
  static std::atomic<Features> active = default_instruction_set().features;
  return active;
}

inline bool has_features(Features wanted) {
  return has_all(active_features().load(std::memory_order_relaxed), wanted);
}

/// The version of a function for the widest active vectors that the build has one for.
template <class Function>
Function* choose_version(Function* baseline, std::type_identity_t<Function*> neon,
                         std::type_identity_t<Function*> sse4, std::type_identity_t<Function*> avx2,
                         std::type_identity_t<Function*> avx512) {
  const Features active = active_features().load(std::memory_order_relaxed);
  if (avx512 && has_all(active, Features::kAvx512)) return avx512;
  if (avx2 && has_all(active, Features::kAvx2)) return avx2;
  if (sse4 && has_all(active, Features::kSse4)) return sse4;
  if (neon && has_all(active, Features::kNeon)) return neon;
  return baseline;
}

}  // namespace kiln::cpu
