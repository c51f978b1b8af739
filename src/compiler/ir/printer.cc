#include "compiler/ir/printer.h"

#include <unordered_map>

#include "compiler/ir/structure.h"

namespace kiln {
namespace {

std::string text_of(int64_t value) { return std::to_string(value); }
std::string text_of(double value) { return fmt::format("{:g}", value); }
std::string text_of(const std::string& value) { return fmt::format("{:?}", value); }
std::string text_of(const Dim& value) { return value.text(); }

template <class Items, class Text>
std::string joined(const Items& items, const Text& text) {
  std::string all;
  for (const auto& item : items) all += (&item == items.data() ? "" : ", ") + text(item);
  return all;
}

template <class T>
std::string text_of(const std::vector<T>& values) {
  constexpr size_t kMaxShown = 16;
  if (values.size() == 1) return text_of(values[0]);
  if (values.size() > kMaxShown) return fmt::format("[{} values]", values.size());
  return "[" + joined(values, [](const T& value) { return text_of(value); }) + "]";
}

std::string text_of(const UnbackedSymbols& sizes) { return text_of(sizes.symbols); }

std::string text_of(const Attribute& attribute) {
  return attribute.name + "=" +
         std::visit([](const auto& value) { return text_of(value); }, attribute.value);
}

void print(const Graph& graph, const std::string& indent, std::string& text) {
  std::unordered_map<const Node*, int> first_number;
  int next_number = 0;
  const auto label = [&](Value value) {
    return value ? fmt::format("%{}", first_number.at(&value.node()) + value.index()) : "_";
  };
  for (const Node& node : graph) {
    first_number[&node] = next_number;
    next_number += node.output_count();
    const Values outputs = node.outputs();
    text += indent + joined(outputs, label) + (outputs.empty() ? "" : " = ");
    text += fmt::format("{}({})", node.op().name(), joined(node.inputs(), label));
    if (const Attributes attributes = node.op().attributes(); !attributes.empty()) {
      text += " {" + joined(attributes, [](const Attribute& each) { return text_of(each); }) + "}";
    }
    if (!outputs.empty()) {
      text +=
          " : " + joined(outputs, [](Value value) {
            return value.type().text() + (value.name().empty() ? "" : " " + text_of(value.name()));
          });
    }
    text += '\n';
    for (const auto& region : node.regions()) print(*region, indent + "    ", text);
  }
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  print(graph, "", text);
  return text;
}

}  // namespace kiln
