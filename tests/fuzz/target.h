#pragma once

#include <cstddef>
#include <cstdint>

#include "common/base/file.h"
#include "kiln/error.h"

namespace kiln {

/// Each fuzzer defines this. It may throw `Error`; any other exception is a fault.
void read_any(Bytes input);

/// Whether `read` gets through without an `Error`.
bool accepts(const auto& read) {
  try {
    read();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kiln::accepts([&] { kiln::read_any(std::as_bytes(std::span(data, size))); });
  return 0;
}
