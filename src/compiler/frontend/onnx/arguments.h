#pragma once

#include <optional>
#include <string_view>

#include "compiler/frontend/onnx/node_context.h"

// Many arguments began as attributes, and became inputs at some opset.

namespace kiln::frontend::onnx {

struct MovedArgument {
  std::string_view attribute;
  int input;
  int input_since;
};

/// For axes, which must be known now.
std::optional<Ints> find_ints(const NodeContext& node, const MovedArgument& argument);

/// For sizes, which need not be. Nor need their number, if the operator implies a `count`.
std::optional<Dims> find_sizes(const NodeContext& node, const MovedArgument& argument,
                               std::optional<int64_t> count = {});
/// Throws if it is missing.
Dims get_sizes(const NodeContext& node, const MovedArgument& argument,
               std::optional<int64_t> count = {});

/// An input of one element, as a scalar. One that was left out stays null.
Value single(Value input);

/// Reads a tensor of one element, of any real type, as a size.
Dim read_size(Value x);

/// Resolves negative axes, keeping their order. Throws if one is out of range or repeated.
Ints distinct_axes(Ints axes, int rank);

/// An attribute from 1 to `kMaxSize`, which is required unless it has a fallback.
int64_t positive_attribute(const NodeContext& node, std::string_view name,
                           std::optional<int64_t> fallback = std::nullopt);

}  // namespace kiln::frontend::onnx
