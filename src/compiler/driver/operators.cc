#include "kiln/operators.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/frontend/onnx/operators.h"

namespace kiln {

std::vector<SupportedOperator> supported_operators() {
  std::map<std::pair<std::string_view, std::string_view>, int> oldest;
  for (const frontend::onnx::Operator& op : frontend::onnx::operators()) {
    int& since = oldest.try_emplace({op.domain, op.name}, op.since).first->second;
    since = std::min(since, op.since);
  }
  std::vector<SupportedOperator> result;
  for (const auto& [key, since] : oldest) {
    result.push_back({std::string(key.first), std::string(key.second), since});
  }
  return result;
}

}  // namespace kiln
