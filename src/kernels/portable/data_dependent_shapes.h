#pragma once

#include <algorithm>

#include "common/op_defs/data_dependent_shapes.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// Binds the op's symbols to the sizes of `results`, and checks that the outputs then match them.
/// They may not, if a container from outside holds other tensors than the model declares.
inline void bind_shapes(const DataDependentShapes& shapes, std::span<const TensorView> results,
                        KernelCall& call) {
  // A package keeps an op's `UnbackedSymbols` apart from its attributes, so they are counted here.
  int64_t count = 0;
  for (const DataDependentShapes::Shape& shape : shapes.results) {
    for (const int64_t symbol : shape.symbols) count = std::max(count, symbol + 1);
  }
  if (count > 0) {
    const std::span values(call.workspace().scratch<int64_t>(count), count);
    std::ranges::fill(values, 0);
    for (size_t i = 0; i < results.size(); ++i) {
      const Ints& symbols = shapes.results.at(i).symbols;
      for (size_t axis = 0; axis < std::min(symbols.size(), results[i].shape.size()); ++axis) {
        if (symbols[axis] != DataDependentShapes::kKnown)
          values[symbols[axis]] = results[i].shape[axis];
      }
    }
    call.bind(values);
  }
  for (int i = 0; i < std::ssize(results); ++i) {
    const TensorView& result = results[i];
    const TensorView output = call.output(i);
    if (result.container) continue;
    if (result.dtype != output.dtype || !std::ranges::equal(result.shape, output.shape)) {
      fail("found a tensor of {}{}, where the model declares {}{}", dtype_name(result.dtype),
           shape_text(result.shape), dtype_name(output.dtype), shape_text(output.shape));
    }
  }
}

/// Makes copies of `results` the op's outputs.
inline void hand_on(const DataDependentShapes& shapes, std::span<const TensorView> results,
                    KernelCall& call) {
  bind_shapes(shapes, results, call);
  for (int i = 0; i < std::ssize(results); ++i) {
    const TensorView output = call.output(i);
    if (output.container) {
      *output.container = *results[i].container;
    } else {
      std::copy_n(results[i].as<std::byte>(), output.byte_size(), output.as<std::byte>());
    }
  }
}

}  // namespace kiln::portable
