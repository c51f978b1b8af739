#include "compiler/ir/type.h"

#include <algorithm>

namespace kiln {

std::string Type::text() const {
  std::string text = fmt::format("{}{}", dtype_name(dtype), ranked ? shape_text(shape) : "[...]");
  if (kind == Kind::kMap || kind == Kind::kMapSequence) {
    text = fmt::format("map({}, {})", dtype_name(key_dtype), dtype_name(dtype));
  }
  if (kind == Kind::kSequence || kind == Kind::kMapSequence) text = "sequence(" + text + ")";
  return optional ? "optional(" + text + ")" : text;
}

bool compatible(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.kind != b.kind || a.optional != b.optional) return false;
  if (!a.is_tensor()) return true;
  return std::ranges::equal(a.shape, b.shape,
                            [](const Dim& x, const Dim& y) { return !provably_different(x, y); });
}

}  // namespace kiln
