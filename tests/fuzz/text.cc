#include "base/dtype.h"
#include "io/number_text.h"
#include "target.h"

namespace kiln {

void read_any(Bytes input) {
  constexpr int kCodes = 32;
  for (int code = 0; code < kCodes; ++code) {
    if (const std::optional<DType> dtype = dtype_from_code(code)) {
      accepts([&] { io::parse_number_text(input, *dtype); });
    }
  }
}

}  // namespace kiln
