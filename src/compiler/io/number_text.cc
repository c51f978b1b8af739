#include "compiler/io/number_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "common/base/convert.h"
#include "common/base/error.h"

namespace kiln::io {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

struct NumberSyntax {
  /// The first is the mark between cells, and the rest are white space.
  std::string_view separators;
  std::string_view mark_name;
  std::string_view description;
};
constexpr NumberSyntax kCommas = {", \t\r\n", "comma", "numbers with commas between them"};
// A comma is then a decimal or a thousands mark, and nothing tells which.
constexpr NumberSyntax kSemicolons = {"; \t\r\n", "semicolon",
                                      "numbers with decimal points, and semicolons between them"};

class NumberReader {
 public:
  explicit NumberReader(std::string_view text)
      : text_(text), dialect_(text.find(';') == std::string_view::npos ? kCommas : kSemicolons) {}

  const NumberSyntax& dialect() const { return dialect_; }

  /// Moves to the next word, if there is one.
  bool next() {
    const std::string_view separators = dialect_.separators;
    const size_t end = position_ + length_;
    position_ = std::min(text_.find_first_not_of(separators, end), text_.size());
    if (position_ == text_.size()) return false;
    length_ = std::min(text_.find_first_of(separators, position_), text_.size()) - position_;
    // Marks that end a line are padding, as spreadsheets write it. Any other spare one is a gap.
    const std::string_view gap = text_.substr(end, position_ - end);
    const size_t line_end = gap.find_last_of("\r\n");
    const bool begins_line = end == 0 || line_end != std::string_view::npos;
    const auto marks = std::ranges::count(gap.substr(line_end + 1), separators.front());
    const std::string_view mark = dialect_.mark_name;
    if (begins_line && marks > 0) fail("line {}: expected a number before the {}", line(), mark);
    if (marks > 1) fail("line {}: expected a number between two {}s", line(), mark);
    return true;
  }

  template <class T>
  bool parse(T& value) const {
    std::string_view digits = word();
    if (digits.size() > 2 && digits.front() == '"' && digits.back() == '"') {
      digits = digits.substr(1, digits.size() - 2);
    }
    if (digits.starts_with('+')) digits.remove_prefix(1);
    const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return result.ec == std::errc() && result.ptr == digits.data() + digits.size();
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    constexpr size_t kShown = 24;
    if (word().find('\0') != std::string_view::npos) {
      fail("expected numbers as UTF-8 text, but it is UTF-16 or binary");
    }
    fail("line {}: expected {}, and found '{}'", line(), expected, word().substr(0, kShown));
  }

 private:
  std::string_view word() const { return text_.substr(position_, length_); }
  int64_t line() const { return 1 + std::ranges::count(text_.substr(0, position_), '\n'); }

  std::string_view text_;
  NumberSyntax dialect_;
  size_t position_ = 0;
  size_t length_ = 0;
};

double read_float(const NumberReader& reader) {
  double value = 0;
  if (!reader.parse(value)) reader.refuse(reader.dialect().description);
  return value;
}

/// Integers are read as such, since a double cannot hold them all.
int64_t read_integer(const NumberReader& reader, DType dtype) {
  const auto refuse = [&] {
    reader.refuse(fmt::format("a number that fits {}", dtype_name(dtype)));
  };
  int64_t value = 0;
  if (!reader.parse(value)) {
    const double number = read_float(reader);
    if (!(std::abs(number) < 0x1p63)) refuse();
    value = static_cast<int64_t>(number);
  }
  const auto [min, max] = integer_limits(dtype);
  if (value < min || std::cmp_greater(value, max)) refuse();
  return value;
}

}  // namespace

Tensor parse_number_text(Bytes file, DType dtype) {
  const bool is_whole = is_integer(dtype) || dtype == DType::kBool;
  if (!is_whole && !is_float(dtype)) fail("numbers cannot feed an input of {}", dtype_name(dtype));
  std::string_view text = as_text(file);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<int64_t> integers;
  std::vector<double> floats;
  for (NumberReader reader(text); reader.next();) {
    if (is_whole) {
      integers.push_back(read_integer(reader, dtype));
    } else {
      floats.push_back(read_float(reader));
    }
  }
  return is_whole ? to_tensor(integers, dtype) : to_tensor(floats, dtype);
}

}  // namespace kiln::io
