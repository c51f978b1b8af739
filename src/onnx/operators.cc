#include "onnx/operators.h"

namespace kiln::onnx {

// Each family is defined in the file of its name, under `operators/`.
Operators math_operators();

const Operators& operators() {
  static const Operators all = [] {
    const std::initializer_list<Operators> families = {
        math_operators(),
    };
    Operators list;
    for (const Operators& family : families) list.insert(list.end(), family.begin(), family.end());
    return list;
  }();
  return all;
}

}  // namespace kiln::onnx
