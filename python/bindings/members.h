#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common.h"

namespace kiln::python {

/// Reads the attributes of a Python object of options into the members of its C++ twin.
class Members {
 public:
  /// `noun` is what messages call one of them, such as "the quantization option".
  Members(nb::handle options, const char* noun) : options_(options), noun_(noun) {}

  /// `names` are in the order of the enum's values.
  template <class Enum>
  void read(const char* name, Enum& value, std::initializer_list<std::string_view> names) const {
    const std::string text = to_string(options_.attr(name));
    const auto* found = std::ranges::find(names, text);
    if (found == names.end()) {
      std::string list;
      for (const std::string_view choice : names) (list += list.empty() ? "" : ", ") += choice;
      refuse(name, "one of " + list);
    }
    value = static_cast<Enum>(found - names.begin());
  }

  void read(const char* name, DType& value) const {
    const std::optional<DType> dtype = dtype_from_name(to_string(options_.attr(name)));
    if (!dtype) refuse(name, "the name of an element type");
    value = *dtype;
  }

  void read(const char* name, std::optional<DType>& value) const {
    if (!options_.attr(name).is_none()) read(name, value.emplace());
  }

  void read(const char* name, bool& value) const {
    if (!nb::try_cast(options_.attr(name), value)) refuse(name, "True or False");
  }

  template <class Number>
  void read(const char* name, Number& value) const {
    if (!nb::try_cast(options_.attr(name), value)) {
      refuse(name, std::is_integral_v<Number> ? "an integer" : "a number");
    }
  }

  void read(const char* name, std::vector<std::string>& values) const {
    values = to_strings(options_.attr(name));
  }

  void read(const char* name, LearningRate& value) const {
    if (!nb::isinstance<nb::str>(options_.attr(name))) return read(name, value.emplace<double>());
    value = to_string(options_.attr(name));
  }

 private:
  [[noreturn]] void refuse(const char* name, const std::string& wanted) const {
    throw Error(std::string(noun_) + " '" + name + "' must be " + wanted + ", not " +
                nb::repr(options_.attr(name)).c_str());
  }

  nb::handle options_;
  const char* noun_;
};

}  // namespace kiln::python
