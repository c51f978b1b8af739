#include "common/op_defs/attributes.h"
#include <algorithm>

namespace kiln {

template <class Values>
void AttributeVisitor::visit_vector(std::string_view name, Values& values) {
  const std::string full_name = prefix_ + std::string(name);
  if (target_) {
    target_->push_back({full_name, values});
    return;
  }
  for (const Attribute& attribute : *source_) {
    if (attribute.name != full_name) continue;
    const auto* stored = std::get_if<Values>(&attribute.value);
    if (!stored) fail("attribute '{}' has the wrong type", full_name);
    values = *stored;
    is_read_[&attribute - source_->data()] = true;
    return;
  }
}

template <class T>
void AttributeVisitor::visit_scalar(std::string_view name, T& value) {
  std::vector<T> values{value};
  visit_vector(name, values);
  if (values.size() != 1) fail("attribute '{}{}' must be a single value", prefix_, name);
  value = values[0];
}

void AttributeVisitor::require_all_read() const {
  const auto unread = std::find(is_read_.begin(), is_read_.end(), false);
  if (unread == is_read_.end()) return;
  fail("this Kiln does not know the attribute '{}'; upgrade it",
       (*source_)[unread - is_read_.begin()].name);
}

int64_t AttributeVisitor::visit_enum(std::string_view name, int64_t value, Enumerators known) {
  visit_scalar(name, value);
  if (!has_number(known, value)) {
    fail("this Kiln does not know the value {} of attribute '{}{}'; upgrade it", value, prefix_,
         name);
  }
  if (schema_) schema_->enums[prefix_ + std::string(name)] = known;
  return value;
}

size_t AttributeVisitor::visit_length(std::string_view name, size_t length) {
  auto stored = static_cast<int64_t>(length);
  visit_scalar(name, stored);
  // Each item has at least one attribute of its own.
  if (source_ && static_cast<size_t>(stored) > source_->size() + length) {
    fail("attribute '{}{}' has an impossible length", prefix_, name);
  }
  return schema_ ? 1 : stored;
}

size_t AttributeVisitor::enter(std::string_view name) {
  const size_t outer = prefix_.size();
  prefix_.append(name).push_back('.');
  return outer;
}

void AttributeVisitor::operator()(std::string_view name, int64_t& value) {
  visit_scalar(name, value);
}
void AttributeVisitor::operator()(std::string_view name, double& value) {
  visit_scalar(name, value);
}
void AttributeVisitor::operator()(std::string_view name, std::string& value) {
  visit_scalar(name, value);
}
void AttributeVisitor::operator()(std::string_view name, Dim& value) { visit_scalar(name, value); }
void AttributeVisitor::operator()(std::string_view name, Ints& values) {
  visit_vector(name, values);
}
void AttributeVisitor::operator()(std::string_view name, std::vector<double>& values) {
  visit_vector(name, values);
}
void AttributeVisitor::operator()(std::string_view name, std::vector<std::string>& values) {
  visit_vector(name, values);
}
void AttributeVisitor::operator()(std::string_view name, Dims& values) {
  visit_vector(name, values);
}
void AttributeVisitor::operator()(std::string_view name, UnbackedSymbols& values) {
  visit_vector(name, values);
}

void AttributeVisitor::operator()(std::string_view name, float& value) {
  double wide = value;
  visit_scalar(name, wide);
  value = static_cast<float>(wide);
}

void AttributeVisitor::operator()(std::string_view name, std::vector<float>& values) {
  std::vector<double> wide(values.begin(), values.end());
  visit_vector(name, wide);
  values.assign(wide.begin(), wide.end());
}

void for_each_dim(Attributes& attributes, FunctionRef<void(Dim&)> visit) {
  for (Attribute& attribute : attributes) {
    if (auto* dims = std::get_if<Dims>(&attribute.value)) {
      for (Dim& dim : *dims) visit(dim);
    }
  }
}

}  // namespace kiln
