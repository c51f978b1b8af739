#pragma once

#include <functional>

#include "compiler/frontend/model.h"
#include "compiler/lower/backend.h"
#include "kiln/verify.h"

namespace kiln {

/// `verify` for any backend. `read_model` is called once for it and once for the reference.
Verification verify_backend(const std::function<frontend::ImportedModel()>& read_model,
                            const Backend& backend, const NamedData& inputs,
                            const VerifyOptions& options);

}  // namespace kiln
