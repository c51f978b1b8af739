// A .npy file is a magic string, a version, a header that is a Python dict literal, and the data.

#include "compiler/io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>
#include <string_view>

#include "common/base/unicode.h"
#include "compiler/io/elements.h"

namespace kiln::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct NativeType {
  DType dtype;
  char kind;
};

constexpr auto kNativeTypes = std::to_array<NativeType>({
    {DType::kBool, 'b'},
    {DType::kInt8, 'i'},
    {DType::kInt16, 'i'},
    {DType::kInt32, 'i'},
    {DType::kInt64, 'i'},
    {DType::kUint8, 'u'},
    {DType::kUint16, 'u'},
    {DType::kUint32, 'u'},
    {DType::kUint64, 'u'},
    {DType::kFloat16, 'f'},
    {DType::kFloat32, 'f'},
    {DType::kFloat64, 'f'},
    {DType::kComplex64, 'c'},
    {DType::kComplex128, 'c'},
});

/// NumPy's letter for a type: 'V' if it has none.
char kind_of(DType dtype) {
  for (const NativeType& type : kNativeTypes) {
    if (type.dtype == dtype) return type.kind;
  }
  return dtype == DType::kString ? 'U' : 'V';
}

struct Header {
  std::string_view descr;
  bool fortran_order = false;
  Ints shape;
};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Ints> shape;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail("its elements are records, which ONNX does not have");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = sizes();
      } else {
        malformed();
      }
      accept(",");
    }
    if (!descr || !fortran_order || !shape) malformed();
    return {*descr, *fortran_order, *shape};
  }

 private:
  [[noreturn]] static void malformed() { fail("its .npy header is malformed"); }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : (expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Ints sizes() {
    Ints shape;
    expect("(");
    while (!accept(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) malformed();
      if (shape.size() == kMaxRank) fail("it has more than {} axes", kMaxRank);
      shape.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // As Python 2 wrote them.
      accept(",");
    }
    return shape;
  }

  std::string_view rest_;
};

/// Removes the header from the front of `file`.
Header take_header(Bytes& file) {
  if (as_text(file).starts_with("PK")) fail("it is a zip archive (.npz), not a .npy file");
  if (file.empty()) fail("the file is empty");
  if (!as_text(file).starts_with(kMagic)) fail("it is not a .npy file");
  const auto take = [&](size_t count) {
    if (file.size() < count) fail("it is truncated within its header");
    const Bytes part = file.first(count);
    file = file.subspan(count);
    return part;
  };
  const int version = static_cast<int>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const Bytes length_field = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(as_text(take(length))).parse();
}

struct ElementType {
  DType dtype;
  char kind;
  size_t width;
  /// Groups of this many bytes are stored in reverse.
  size_t swapped;
};

ElementType parse_descr(std::string_view descr, std::optional<DType> expected) {
  const auto unsupported = [&] { fail("ONNX has no element type like '{}'", descr); };
  std::string_view rest = descr;
  const bool big_endian = rest.starts_with('>');
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  if (rest.starts_with('O')) fail("it holds pickled objects; save strings with astype(str)");
  if (rest.size() < 2) unsupported();
  const char kind = rest[0];
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), count);
  if (error != std::errc() || end != rest.data() + rest.size() || count == 0) unsupported();

  const size_t width = count;
  if (kind == 'S') return {DType::kString, kind, width, 1};
  if (kind == 'U') return {DType::kString, kind, 4 * width, big_endian ? size_t{4} : 1};
  const size_t swapped = !big_endian ? 1 : kind == 'c' ? width / 2 : width;
  for (const NativeType& type : kNativeTypes) {
    if (type.kind == kind && element_size(type.dtype) == width) {
      return {type.dtype, kind, width, swapped};
    }
  }
  if (kind == 'f' && width == 1) return {DType::kFloat8E5M2, kind, width, 1};  // As in ml_dtypes.
  if (kind != 'V') unsupported();
  if (!expected || kind_of(*expected) != 'V' || element_size(*expected) != width) {
    fail("its elements are opaque ('{}'), and their type is unknown; use a .pb file", descr);
  }
  return {*expected, kind, width, swapped};
}

/// Reorders elements whose first axis varies fastest, so that the last does.
std::vector<std::byte> to_row_major(Bytes data, IntsView shape, size_t width) {
  std::vector<std::byte> result(data.size());
  const Extents strides = row_major_strides(shape);
  Extents position(shape.size(), 0);
  int64_t target = 0;
  for (size_t source = 0; source < data.size(); source += width) {
    std::memcpy(&result[target * width], &data[source], width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      target += strides[axis];
      if (++position[axis] < shape[axis]) break;
      target -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

/// Each string is padded with zeros to the element's width.
Tensor parse_strings(Bytes data, const Ints& shape, const ElementType& type) {
  std::vector<std::string> strings;
  for (size_t offset = 0; offset < data.size(); offset += type.width) {
    std::string text(as_text(data.subspan(offset, type.width)));
    if (type.kind == 'U') {
      std::u32string wide(type.width / 4, 0);
      std::memcpy(wide.data(), &data[offset], type.width);
      text = to_utf8(wide);
    }
    text.erase(text.find_last_not_of('\0') + 1);
    strings.push_back(std::move(text));
  }
  return Tensor::of_strings(shape, std::move(strings));
}

void write_header(AtomicFile& file, std::string_view descr, IntsView shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string dict =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", descr, sizes);
  const size_t used = kMagic.size() + 4 + dict.size() + 1;
  dict.append((kHeaderAlignment - used % kHeaderAlignment) % kHeaderAlignment, ' ').push_back('\n');

  std::string header(kMagic);
  header += {1, 0, static_cast<char>(dict.size() & 0xff), static_cast<char>(dict.size() >> 8)};
  header += dict;
  file.write(header);
}

void write_strings(AtomicFile& file, const Tensor& tensor) {
  std::vector<std::u32string> strings;
  size_t longest = 1;
  for (const std::string_view text : tensor.elements<std::string_view>()) {
    longest = std::max(longest, strings.emplace_back(from_utf8(text)).size());
  }
  write_header(file, fmt::format("<U{}", longest), tensor.shape());
  for (std::u32string text : strings) {
    text.resize(longest);
    file.write(std::as_bytes(std::span(text)));
  }
}

}  // namespace

Tensor parse_npy(Bytes file, std::optional<DType> expected) {
  const Header header = take_header(file);
  const ElementType type = parse_descr(header.descr, expected);
  Bytes data = file;
  require_length(data, header.shape, type.width);

  std::vector<std::byte> rearranged;
  if (header.fortran_order) {
    rearranged = to_row_major(data, header.shape, type.width);
    data = rearranged;
  }
  if (type.swapped > 1) {
    if (!header.fortran_order) rearranged.assign(data.begin(), data.end());
    for (size_t at = 0; at < rearranged.size(); at += type.swapped) {
      std::reverse(&rearranged[at], &rearranged[at] + type.swapped);
    }
    data = rearranged;
  }
  return type.dtype == DType::kString ? parse_strings(data, header.shape, type)
                                      : copy_elements(type.dtype, header.shape, data);
}

void write_npy(AtomicFile& file, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return write_strings(file, tensor);
  const char kind = kind_of(tensor.dtype());
  const size_t width = element_size(tensor.dtype());
  const char order = width == 1 || kind == 'V' ? '|' : '<';
  write_header(file, fmt::format("{}{}{}", order, kind, width), tensor.shape());
  file.write({static_cast<const std::byte*>(tensor.data()), tensor.byte_size()});
}

}  // namespace kiln::io
