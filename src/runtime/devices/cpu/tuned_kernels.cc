#include "runtime/devices/cpu/tuned_kernels.h"

#include "kernels/cpu/int8/weight_packers.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln::cpu {

const KernelList& tuned_kernels() {
  static const KernelList all = [] {
    KernelList packers = packing_kernels();
    for (KernelEntry& packer : packers) packer.accepts = kReadsFloats;
    return join({layer_kernels(), image_kernels(), vector_kernels(), copy_kernels(),
                 index_kernels(), resampling_kernels(), packers, distance_kernels(),
                 integer_kernels(), integer_packing_kernels(), weight_only_kernels(),
                 decoder_kernels(), training_kernels()});
  }();
  return all;
}

}  // namespace kiln::cpu
