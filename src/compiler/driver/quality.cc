#include "compiler/driver/quality.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/convert.h"
#include "common/base/error.h"

namespace kiln {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::span<const Tensor> tensors_of(const Datum& datum) {
  return datum.kind() == Kind::kTensor ? std::span(&datum.tensor(), 1) : datum.items();
}

/// Strings become hashes, which are only compared for equality.
std::vector<double> numbers_of(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return to_vector<double>(tensor);
  std::vector<double> hashes;
  for (const std::string_view text : tensor.elements<std::string_view>()) {
    hashes.push_back(static_cast<double>(std::hash<std::string_view>()(text)));
  }
  return hashes;
}

}  // namespace

void QualityMeter::add(std::span<const Datum> outputs, std::span<const Datum> expected) {
  tallies_.resize(expected.size());
  for (size_t output = 0; output < expected.size(); ++output) {
    const std::span<const Tensor> found = tensors_of(outputs[output]);
    const std::span<const Tensor> wanted = tensors_of(expected[output]);
    for (size_t i = 0; i < wanted.size(); ++i) {
      compare(i < found.size() ? found[i] : Tensor(), wanted[i], tallies_[output]);
    }
  }
  if (!labels_.empty()) classify(outputs[0]);
}

/// Where sizes depend on the data, as a detector's do, an element that one side lacks counts as 0.
void QualityMeter::compare(const Tensor& actual, const Tensor& expected, Tally& tally) {
  std::vector<double> found = numbers_of(actual);
  std::vector<double> wanted = numbers_of(expected);
  const size_t size = std::max(found.size(), wanted.size());
  found.resize(size);
  wanted.resize(size);
  tally.is_float = is_float(expected.dtype());
  for (size_t i = 0; i < size; ++i) {
    if (!tally.is_float) {
      tally.difference += found[i] == wanted[i] ? 0 : 1;
      tally.size += 1;
    } else if (std::isfinite(wanted[i])) {
      const double difference = std::isfinite(found[i]) ? found[i] - wanted[i] : kInfinity;
      tally.difference += difference * difference;
      tally.size += wanted[i] * wanted[i];
    }
  }
}

/// An output of integers holds the classes themselves.
void QualityMeter::classify(const Datum& scores) {
  if (scores.kind() != Kind::kTensor || scores.tensor().dtype() == DType::kString) {
    fail("labels need a model whose first output is a tensor of scores or classes");
  }
  const Tensor& tensor = scores.tensor();
  const std::vector<double> values = to_vector<double>(tensor);
  const bool has_scores = is_float(tensor.dtype());
  const int64_t classes = has_scores && !tensor.shape().empty() ? tensor.shape().back() : 1;
  if (has_scores && classes < 2) fail("labels need a score for each class along the last axis");
  for (auto row = values.begin(); row != values.end(); row += classes, ++rows_) {
    if (rows_ >= std::ssize(labels_)) continue;
    const int64_t label = labels_[rows_];
    if (has_scores && (label < 0 || label >= classes)) {
      fail("label {} is {}, but the model's classes are 0 to {}", rows_ + 1, label, classes - 1);
    }
    const int64_t chosen =
        has_scores ? std::max_element(row, row + classes) - row : static_cast<int64_t>(*row);
    right_ += chosen == label ? 1 : 0;
  }
}

std::vector<double> QualityMeter::errors() const {
  std::vector<double> each;
  for (const Tally& tally : tallies_) {
    const double share = tally.difference == 0 ? 0 : tally.difference / tally.size;
    each.push_back(tally.is_float ? std::sqrt(share) : share);
  }
  return each;
}

Quality QualityMeter::quality() const {
  Quality result;
  for (const double error : errors()) result.error = std::max(result.error, error);
  if (labels_.empty()) return result;
  if (rows_ != std::ssize(labels_)) {
    fail("there are {} labels, but the model's first output has {} rows over the data",
         labels_.size(), rows_);
  }
  result.top1 = 100.0 * static_cast<double>(right_) / static_cast<double>(rows_);
  return result;
}

}  // namespace kiln
