#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// The discrete Fourier transform of each signal in [..., samples, parts], where a real number has
/// one part and a complex number two. Signals are cut, or padded with zeros, to `length`.
struct Dft {
  static constexpr std::string_view kName = "dft";
  Dim length;
  /// The inverse divides by the length.
  bool inverse = false;
  /// Whether the spectrum is only its first `length / 2 + 1` bins, the rest being their mirror
  /// image. The inverse then gives real signals.
  bool one_sided = false;
  void fields(auto& visit) {
    visit("length", length), visit("inverse", inverse), visit("one_sided", one_sided);
  }
};

}  // namespace kiln
