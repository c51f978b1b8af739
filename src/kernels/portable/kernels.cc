#include "kernels/portable/kernels.h"

namespace kiln::portable {

// Each family is defined in the file of its name.
KernelList elementwise_kernels();
KernelList embedding_kernels();
KernelList cast_kernels();
KernelList linear_kernels();
KernelList container_kernels();
KernelList control_flow_kernels();
KernelList recurrent_kernels();
KernelList reduce_kernels();
KernelList resize_kernels();
KernelList sampling_kernels();
KernelList shape_kernels();
KernelList index_kernels();
KernelList math_kernels();
KernelList window_kernels();
KernelList distance_kernels();
KernelList fourier_kernels();
KernelList quantize_kernels();
KernelList random_kernels();
KernelList summary_kernels();
KernelList suppression_kernels();
KernelList tabular_kernels();
KernelList text_kernels();
KernelList training_kernels();
KernelList tree_ensemble_kernels();

const KernelList& kernels() {
  static const KernelList all = join({
      elementwise_kernels(),   cast_kernels(),      linear_kernels(),   container_kernels(),
      control_flow_kernels(),  recurrent_kernels(), reduce_kernels(),   resize_kernels(),
      sampling_kernels(),      shape_kernels(),     index_kernels(),    math_kernels(),
      window_kernels(),        fourier_kernels(),   quantize_kernels(), random_kernels(),
      suppression_kernels(),   tabular_kernels(),   text_kernels(),     training_kernels(),
      tree_ensemble_kernels(), distance_kernels(),  summary_kernels(),  embedding_kernels(),
  });
  return all;
}

}  // namespace kiln::portable
