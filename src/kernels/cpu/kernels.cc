#include "kernels/cpu/kernels.h"

namespace kiln::cpu {

const KernelList& kernels() {
  static const KernelList all;
  return all;
}

}  // namespace kiln::cpu
