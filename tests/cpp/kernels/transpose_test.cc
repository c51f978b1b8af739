#include "kernels/cpu/nn/copy.h"

#include <algorithm>
#include <numeric>

#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

using Sizes = std::vector<int64_t>;

TEST(Transpose, EveryPermutation) {
  const Sizes shapes[] = {{},           {7},        {0, 3},     {131, 197},
                          {2, 3, 4099}, {9, 17, 2}, {5, 1, 70}, {2, 3, 4, 21}};
  for (const Sizes& shape : shapes) {
    Sizes strides(shape.size()), permutation(shape.size());
    int64_t count = 1;
    for (int i = shape.size(); i-- > 0; count *= shape[i]) strides[i] = count;
    const GuardedFloats x(random_floats(count, 1));
    std::iota(permutation.begin(), permutation.end(), 0);
    do {
      SCOPED_TRACE(testing::PrintToString(shape) + testing::PrintToString(permutation));
      std::vector<double> expected;
      for (int64_t element = 0; element < count; ++element) {
        int64_t rest = element, source = 0;
        for (int i = shape.size(); i-- > 0; rest /= shape[permutation[i]]) {
          source += rest % shape[permutation[i]] * strides[permutation[i]];
        }
        expected.push_back(x.data()[source]);
      }
      expect_kernel(expected, 0, 0, [&](float* y, Workspace& workspace) {
        transpose({DType::kFloat32, shape, count, x.data()}, permutation, y, workspace);
      });
    } while (std::next_permutation(permutation.begin(), permutation.end()));
  }
}

}  // namespace
}  // namespace kiln::cpu
