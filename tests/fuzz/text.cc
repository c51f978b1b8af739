#include "common/base/dtype.h"
#include "compiler/io/number_text.h"
#include "target.h"

namespace kiln {

void read_any(Bytes input) {
  // The length chooses the type, so that the seeds can be plain files.
  constexpr size_t kCodes = 27;
  const auto code = static_cast<int64_t>(input.size() % kCodes);
  io::parse_number_text(input, dtype_from_code(code).value_or(DType::kFloat32));
}

}  // namespace kiln
