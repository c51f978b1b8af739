#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <locale>
#include <numeric>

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

/// The length of the character that `text` begins with, or 0 if it is a control or is not UTF-8.
size_t visible_length(std::string_view text) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  static const auto& decoder = std::use_facet<Decoder>(std::locale::classic());
  const auto* first = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* next = first;
  std::mbstate_t state{};
  char32_t code = 0;
  char32_t* end = nullptr;
  decoder.in(state, first, first + text.size(), next, &code, &code + 1, end);
  const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  return is_control || is_surrogate ? 0 : next - first;
}

/// Characters, not bytes.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// The offset of character number `index`.
size_t offset_of(std::string_view text, size_t index) {
  size_t offset = 0;
  for (; offset < text.size(); ++offset) {
    if ((text[offset] & 0xC0) != 0x80 && index-- == 0) break;
  }
  return offset;
}

std::string shortened(const std::string& text, size_t width) {
  constexpr std::string_view kGap = "...";
  const size_t length = width_of(text);
  if (length <= width) return text;
  const size_t head = (width - kGap.size()) / 2, tail = width - kGap.size() - head;
  return text.substr(0, offset_of(text, head))
      .append(kGap)
      .append(text, offset_of(text, length - tail));
}

/// Narrows the widest of the '~' columns until the table fits.
void fit_columns(std::string_view alignment, std::vector<size_t>& widths) {
  constexpr size_t kLineWidth = 120;
  constexpr size_t kLeastWidth = 9;
  for (size_t total = std::reduce(widths.begin(), widths.end()) + 2 * (widths.size() - 1);
       total > kLineWidth; --total) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (alignment[i] == '~' && widths[i] > (widest ? *widest : kLeastWidth)) widest = &widths[i];
    }
    if (!widest) return;
    --*widest;
  }
}

}  // namespace

std::string printable(std::string_view text, bool keep_newlines) {
  std::string result;
  while (!text.empty()) {
    const size_t length = keep_newlines && text[0] == '\n' ? 1 : visible_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string lowercase(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string type_text(const Anchor& anchor) {
  const std::string type = required_type_text(anchor);
  if (anchor.rank_varies) return type + " or fewer axes";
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
  // A longer cell pushes aside the rest of its own row, and not of every row.
  constexpr size_t kMaxWidth = 100;
  std::vector<size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      const size_t width = width_of(row[i]);
      if (alignment[i] == '~') {
        widths[i] = std::max(widths[i], std::min(width, kMaxWidth));
      } else if (width <= kMaxWidth) {
        widths[i] = std::max(widths[i], width);
      }
    }
  }
  fit_columns(alignment, widths);
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = alignment[i] == '~' ? shortened(row[i], widths[i]) : row[i];
      const std::string padding(widths[i] - std::min(widths[i], width_of(cell)), ' ');
      line += (alignment[i] == '>' ? padding + cell : cell + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace kiln::tool
