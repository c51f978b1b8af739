#include "text.h"

#include <fmt/core.h>

#include <algorithm>

namespace kiln::tool {
namespace {

std::string tensor_text(DType dtype, const std::vector<Axis>& shape) {
  std::string sizes;
  for (const Axis& axis : shape) {
    if (&axis != shape.data()) sizes += ", ";
    sizes += axis.size == Axis::kDynamic ? axis.name : std::to_string(axis.size);
  }
  return fmt::format("{}[{}]", dtype_name(dtype), sizes);
}

std::string required_type_text(const Anchor& anchor) {
  const std::string_view dtype = dtype_name(anchor.dtype);
  std::string map = fmt::format("map<{}, {}>", dtype_name(anchor.key_dtype), dtype);
  switch (anchor.kind) {
    case Kind::kSequence: return fmt::format("sequence<{}>", dtype);
    case Kind::kMap: return map;
    case Kind::kMapSequence: return fmt::format("sequence<{}>", map);
    default: return tensor_text(anchor.dtype, anchor.shape);
  }
}

}  // namespace

std::string printable(std::string_view text, bool keep_newlines) {
  std::string result;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if ((code >= 0x20 && code != 0x7f) || (keep_newlines && c == '\n')) {
      result += c;
    } else {
      result += fmt::format("\\x{:02x}", code);
    }
  }
  return result;
}

std::string type_text(const Anchor& anchor) {
  const std::string type = required_type_text(anchor);
  return anchor.optional ? fmt::format("optional<{}>", type) : type;
}

std::string type_text(const Datum& datum) {
  if (datum.kind() == Kind::kNone) return "none";
  if (datum.kind() != Kind::kTensor) return fmt::format("{} tensors", datum.items().size());
  std::vector<Axis> shape;
  for (const int64_t size : datum.tensor().shape()) shape.push_back({.size = size});
  return tensor_text(datum.tensor().dtype(), shape);
}

std::string bytes_text(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGT";
  for (; amount >= 1024 && prefixes.size() > 1; prefixes.remove_prefix(1)) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, prefixes[0]);
}

std::string duration_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

void print_table(std::string_view alignment, std::vector<Row> rows) {
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (alignment[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace kiln::tool
