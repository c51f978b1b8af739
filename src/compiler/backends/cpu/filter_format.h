#pragma once

#include "common/op_defs/cpu/float.h"
#include "common/op_defs/shape.h"
#include "compiler/ir/graph.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln::cpu {

/// A 1-D convolution is a 2-D one of height 1.
template <class T>
std::vector<T> as_pair(std::vector<T> values, int64_t height) {
  if (values.size() == 1) values.insert(values.begin(), height);
  return values;
}

/// With the direct algorithm.
inline FilterFormat filter_format(const Conv& op, Value filter) {
  return {filter.dim(1).offset() * op.groups,
          filter.dim(0).offset(),
          op.groups,
          as_pair(op.window.size, 1),
          as_pair(op.window.strides, 1),
          as_pair(op.window.dilations, 1)};
}

/// The spatial sizes of a convolution's result, with 0 for one that is not known.
inline Extent known_extent(const Dims& sides) {
  Ints known;
  for (const Dim& side : sides) known.push_back(side.constant().value_or(0));
  return extent_of(as_pair(known, 1));
}

/// A picture's few planes are interleaved on the fly, in place of a transpose. Gives the planes if
/// `x` is such a transpose, and otherwise null.
inline Value picture_planes(Value x) {
  constexpr int64_t kMaxPlanes = 4;
  const auto moved = x.match_sole<Transpose>();
  return moved && moved->op.perm == Ints{0, 2, 3, 1} && provably_at_most(x.dim(3), kMaxPlanes)
             ? moved->input(0)
             : Value();
}

}  // namespace kiln::cpu
