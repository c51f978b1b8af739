#pragma once

#include "common/base/dim.h"

namespace kiln {

/// What `read_sizes` throws for a tensor whose own shape only a run can tell. With that shape, an
/// importer can say which inputs are to blame.
class DynamicLength : public Error {
 public:
  DynamicLength(const std::string& message, Dims shape) : Error(message), shape(std::move(shape)) {}

  Dims shape;
};

}  // namespace kiln
