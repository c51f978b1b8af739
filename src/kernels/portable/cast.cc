#include <charconv>
#include <cmath>

#include "common/op_defs/elementwise.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

/// The shortest text that reads back as the same number, with ONNX's names for the special ones.
template <class T>
std::string number_text(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  }
  return fmt::format("{}", value);
}

/// Stores the number as `op.to`, if the whole of `text` spells a `T`.
template <class T>
bool parse_as(std::string_view text, const Cast& op, void* target) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return false;
  convert_elements(dtype_of<T>(), &value, op.to, target, 1, op.options);
  return true;
}

void parse_number(std::string_view text, const Cast& op, void* target) {
  std::string_view digits = text;
  while (digits.starts_with(' ')) digits.remove_prefix(1);
  while (digits.ends_with(' ')) digits.remove_suffix(1);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);

  // By way of a double, a long integer would lose digits and a float32 be rounded twice.
  if (is_integer(op.to) &&
      (parse_as<int64_t>(digits, op, target) || parse_as<uint64_t>(digits, op, target))) {
    return;
  }
  if (op.to == DType::kFloat32 && parse_as<float>(digits, op, target)) return;
  if (!parse_as<double>(digits, op, target)) {
    fail("the string '{:.80}' cannot be read as {}", text, dtype_name(op.to));
  }
}

void cast(const Cast& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  if ((x.dtype == DType::kString) == (y.dtype == DType::kString)) {
    convert_elements(x.dtype, x.data, y.dtype, y.data, x.size, op.options);
  } else if (x.dtype == DType::kString) {
    for (int64_t i = 0; i < x.size; ++i) {
      parse_number(x.as<std::string_view>()[i], op, element_at(y, i));
    }
  } else {
    with_arithmetic_type(x.dtype, [&]<class T> {
      const T* values = read_as<T>(x, call);
      for (int64_t i = 0; i < x.size; ++i) {
        y.as<std::string_view>()[i] = call.keep(number_text(values[i]));
      }
    });
  }
}

}  // namespace

struct CastKernels {
  static constexpr std::array kEntries = {kernel<Cast, cast>()};
};

KernelList cast_kernels() { return list_of<CastKernels>(); }

}  // namespace kiln::portable
