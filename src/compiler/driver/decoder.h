#pragma once

#include <optional>

#include "common/package/contents.h"
#include "compiler/generation/folder.h"
#include "kiln/compiler.h"

namespace kiln {

/// What a generator needs beside `main`, which was compiled from `model`, or nothing if that is no
/// decoder and no folder's encoder. A decoder that cannot generate gets a `refusal`.
std::optional<Decoder> compile_decoder(const ModelSource& model,
                                       const generation::ModelFolder* folder,
                                       const CompileOptions& options, const PackageContents& main);

}  // namespace kiln
