#pragma once

#include <string>
#include <vector>

#include "compiler/frontend/model.h"
#include "kiln/compiler.h"

namespace kiln {

/// Quantizes a model that has just been imported, and marks the nodes that may compute in bfloat16,
/// if the options ask for either.
void reduce_precision(const frontend::ImportedModel& model, const CompileOptions& options);

/// Throws if a layer that is to stay in float is not in the model.
void check_float_layers(const frontend::ImportedModel& model, const CompileOptions& options);

/// The option's, or else the profile's.
DType compute_type_of(const CompileOptions& options);

/// Whether the options change what the model computes.
bool loses_precision(const CompileOptions& options);

/// A node of the model whose precision is a choice: a convolution, a matmul, an attention, or a
/// look-up in a table.
struct LayerChoice {
  std::string name;
  std::string kind;
  /// Whether the options, apart from their profile, keep it in float32.
  bool is_exempt = false;
  bool is_quantized = false;
  /// Estimates for this processor, in the time of one multiply-add of a large float32 GEMM.
  double float32_time = 0;
  double bfloat16_time = 0;
  double integer_time = 0;
};

/// In the order that they run, and the same ones for any options of precision.
std::vector<LayerChoice> layer_choices(const ModelSource& model, const CompileOptions& options);

}  // namespace kiln
