#pragma once

#include <cstddef>
#include <memory>

#include "kiln/error.h"

namespace kiln {

/// Of every buffer that Kiln allocates or stores: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// For code that recovers from other errors, and must not take this one for a fact about the model.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Uninitialized, aligned memory. Throws `OutOfMemory` or `std::bad_alloc` if there is none.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// The same, for a block that is about to be filled whole. A large one begins at a huge page, and
/// goes back to the system when it is freed.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// Whether a block that is kept for reuse is so much larger than the recent need that it should go.
inline bool is_oversized(size_t kept, size_t needed) {
  constexpr size_t kSlack = size_t{4} << 20;
  return kept > 2 * needed + kSlack;
}

}  // namespace kiln
