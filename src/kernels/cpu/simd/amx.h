#pragma once

#include <cstdint>

#if defined(__x86_64__) && defined(__linux__)
#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace kiln::cpu {

/// Each of AMX's eight registers holds a matrix of so many rows of 64 bytes.
inline constexpr int64_t kMatrixRows = 16;
/// With fewer rows, a GEMM waits for its weights whatever multiplies them.
inline constexpr int64_t kMinAmxRows = 4;

/// The operand of `ldtilecfg`.
struct alignas(64) AmxShapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};

/// Registers 0 to 3 are for sums, 4 and 5 for left operands of this depth, and 6 and 7 for right
/// ones.
constexpr AmxShapes amx_shapes(uint16_t depth_bytes) {
  const auto lines = static_cast<uint8_t>(depth_bytes / 4);
  return {.row_bytes = {64, 64, 64, 64, depth_bytes, depth_bytes, 64, 64},
          .rows = {16, 16, 16, 16, 16, 16, lines, lines}};
}

#if defined(__x86_64__) && defined(__linux__)

/// AMX's instructions. They are in assembly, because g++ 12's intrinsics do not tell the optimizer
/// which memory they touch. Strides count bytes.
struct Amx {
  /// The first call asks Linux for the use of the registers.
  static bool is_allowed() {
    constexpr int kTileDataState = 18;
    static const bool allowed = syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileDataState) == 0;
    return allowed;
  }

  /// Gives this thread the registers of `amx_shapes`, until `release`.
  template <int kDepthBytes = 64>
  static void configure() {
    static constexpr AmxShapes kShapes = amx_shapes(kDepthBytes);
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }

  static void release() { asm volatile("tilerelease"); }

  template <int kRegister>
  [[gnu::always_inline]] static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kRegister));
  }

  template <int kRegister>
  [[gnu::always_inline]] static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride), "i"(kRegister)
                 : "memory");
  }

  template <int kRegister>
  [[gnu::always_inline]] static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1)"
                 :
                 : "r"(to), "r"(stride), "i"(kRegister)
                 : "memory");
  }

  /// Adds the product of quads of uint8 and of int8 to int32 sums.
  template <int kSums, int kLeft, int kRight>
  [[gnu::always_inline]] static void add_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }

  /// The same, with int8 on the left and uint8 on the right.
  template <int kSums, int kLeft, int kRight>
  [[gnu::always_inline]] static void add_signed_bytes() {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }

  /// Adds the product of pairs of bfloat16 to float32 sums.
  template <int kSums, int kLeft, int kRight>
  [[gnu::always_inline]] static void add_pairs() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
};

#endif

}  // namespace kiln::cpu
