#pragma once

#include <vector>

#include "kiln/package.h"
#include "package/executable.h"

namespace kiln {

struct PackageContents {
  std::vector<Anchor> anchors;
  std::vector<Program> programs;
  std::vector<Partition> partitions;
  /// One for each partition.
  std::vector<Executable> executables;

  const Program& main_program() const;
};

}  // namespace kiln
