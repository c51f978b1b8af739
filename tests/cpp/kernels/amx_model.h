#pragma once

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/simd/amx.h"

namespace kiln::cpu {

/// AMX's instructions, as Intel's manual defines them.
struct AmxModel {
  static constexpr int64_t kRowBytes = 64, kColumns = kRowBytes / 4;
  using Row = std::array<std::byte, kRowBytes>;
  static inline thread_local std::array<std::array<Row, kMatrixRows>, 8> registers;
  static inline thread_local AmxShapes shapes;
  static inline thread_local bool is_configured = false;

  static bool is_allowed() { return true; }
  template <int kDepthBytes = kRowBytes>
  static void configure() {
    shapes = amx_shapes(kDepthBytes);
    is_configured = true;
  }
  static void release() { is_configured = false; }

  template <int kRegister>
  static void zero() {
    registers[kRegister] = {};
  }

  template <int kRegister>
  static void load(const void* from, int64_t stride) {
    EXPECT_TRUE(is_configured);
    zero<kRegister>();
    for (int64_t row = 0; row < shapes.rows[kRegister]; ++row) {
      std::memcpy(registers[kRegister][row].data(), static_cast<const char*>(from) + row * stride,
                  shapes.row_bytes[kRegister]);
    }
  }

  template <int kRegister>
  static void store(void* to, int64_t stride) {
    for (int64_t row = 0; row < shapes.rows[kRegister]; ++row) {
      std::memcpy(static_cast<char*>(to) + row * stride, registers[kRegister][row].data(),
                  shapes.row_bytes[kRegister]);
    }
  }

  template <int kSums, int kLeft, int kRight>
  static void add_pairs() {
    add_products<float, uint16_t, uint16_t>(kSums, kLeft, kRight, [](uint32_t a, uint32_t b) {
      return std::bit_cast<float>(a << 16) * std::bit_cast<float>(b << 16);
    });
  }

  template <int kSums, int kLeft, int kRight>
  static void add_signed_bytes() {
    add_products<int32_t, int8_t, uint8_t>(kSums, kLeft, kRight,
                                           [](int a, int b) { return a * b; });
  }

 private:
  template <class T>
  using Elements = std::array<std::array<T, kRowBytes / sizeof(T)>, kMatrixRows>;

  /// The processor faults on shapes that do not agree.
  template <class Sum, class Left, class Right>
  static void add_products(int sums, int left, int right, auto multiply) {
    ASSERT_EQ(shapes.rows[sums], shapes.rows[left]);
    ASSERT_EQ(shapes.row_bytes[left], 4 * shapes.rows[right]);
    ASSERT_EQ(shapes.row_bytes[sums], shapes.row_bytes[right]);
    constexpr size_t kGroup = 4 / sizeof(Left);
    auto c = std::bit_cast<Elements<Sum>>(registers[sums]);
    const auto a = std::bit_cast<Elements<Left>>(registers[left]);
    const auto b = std::bit_cast<Elements<Right>>(registers[right]);
    for (int64_t m = 0; m < shapes.rows[sums]; ++m) {
      for (size_t k = 0; k < shapes.rows[right] * kGroup; ++k) {
        for (int64_t n = 0; n < kColumns; ++n)
          c[m][n] += multiply(a[m][k], b[k / kGroup][n * kGroup + k % kGroup]);
      }
    }
    registers[sums] = std::bit_cast<Elements<std::byte>>(c);
  }
};

}  // namespace kiln::cpu
