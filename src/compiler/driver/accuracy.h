#pragma once

#include "kiln/verify.h"

namespace kiln {

/// The option, or else what suits the options' coarsest precision.
double error_budget(const VerifyOptions& options);

/// As `generate_inputs`, but a float input that the profile knows takes values like the profile's.
NamedData typical_inputs(const Package& package, const NamedData& given, const Profile* profile);

/// Compares the model as the options compile it with the float model.
Accuracy measure_accuracy(const ModelSource& model, const NamedData& inputs,
                          const VerifyOptions& options);

}  // namespace kiln
