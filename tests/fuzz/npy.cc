#include "compiler/io/npy.h"

#include "target.h"

namespace kiln {

void read_any(Bytes input) {
  // Opaque elements are read only as a type that the caller expects.
  if (accepts([&] { io::parse_npy(input, std::nullopt); })) return;
  for (const DType dtype : {DType::kBfloat16, DType::kInt4}) {
    accepts([&] { io::parse_npy(input, dtype); });
  }
}

}  // namespace kiln
