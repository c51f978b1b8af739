// Compiles the model too, since what the reader lets through is what the passes rely on.

#include "common/base/error.h"
#include "kiln/compiler.h"
#include "target.h"

namespace kiln {

void read_any(Bytes input) {
  const Package package = compile(input);
  KILN_ASSERT(accepts([&] { Package::from_blobs(package.blobs()); }));
}

}  // namespace kiln
