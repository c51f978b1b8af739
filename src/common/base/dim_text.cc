#include <array>

#include "common/base/dim_atom.h"

namespace kiln {
namespace {

/// A formula shares its parts, so its full text can be exponentially long.
constexpr size_t kMaxLength = 200;

void append(std::string& text, const Dim& dim);

void append(std::string& text, const Dim::Atom& atom) {
  // In the order of `Dim::Atom::Kind`.
  static constexpr std::array kNames = {"",          "floor_div",   "min",    "max",
                                        "broadcast", "if_negative", "product"};
  if (atom.kind == Dim::Atom::Kind::kSymbol) {
    text += atom.name;
    return;
  }
  text += kNames.at(static_cast<size_t>(atom.kind));
  const char* separator = "(";
  for (const Dim& operand : atom.operands) {
    if (text.size() > kMaxLength) {
      text += "...";
      break;
    }
    text += separator;
    append(text, operand);
    separator = ", ";
  }
  if (*separator != '(') text += ')';
}

/// Appends " + 3" or " - 3"; at the front of a sum, "3" or "-3".
void append_signed(std::string& text, int64_t value, bool is_first, bool hide_one) {
  if (!is_first) text += value < 0 ? " - " : " + ";
  if (is_first && value < 0) text += '-';
  const uint64_t magnitude = value < 0 ? -static_cast<uint64_t>(value) : value;
  if (magnitude != 1 || !hide_one) text += std::to_string(magnitude) + (hide_one ? "*" : "");
}

void append(std::string& text, const Dim& dim) {
  bool is_first = true;
  for (const Dim::Term& term : dim.terms()) {
    if (text.size() > kMaxLength) {
      text += "...";
      return;
    }
    append_signed(text, term.coefficient, is_first, true);
    for (const auto& factor : term.factors) {
      if (&factor != term.factors.data()) text += '*';
      append(text, *factor);
    }
    is_first = false;
  }
  if (is_first || dim.offset() != 0) append_signed(text, dim.offset(), is_first, false);
}

}  // namespace

std::string Dim::text() const {
  std::string text;
  append(text, *this);
  return text;
}

std::string shape_text(std::span<const Dim> shape) {
  std::string text = "[";
  for (const Dim& dim : shape) text += (&dim == shape.data() ? "" : ", ") + dim.text();
  return text + "]";
}

}  // namespace kiln
