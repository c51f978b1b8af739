#pragma once

#include <stdexcept>

namespace kiln {

/// What Kiln throws for bad input of any kind. The message names the thing and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kiln
