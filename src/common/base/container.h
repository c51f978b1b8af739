#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// The run-time value of whatever is not a plain tensor: a sequence's tensors, a map's keys and
/// values, or an optional tensor as one item. Items are immutable, and copies share them.
class Container {
 public:
  /// An optional that holds nothing.
  Container() = default;
  explicit Container(std::vector<Tensor> items)
      : count_(items.size()), items_(std::make_shared<std::vector<Tensor>>(std::move(items))) {}

  bool has_value() const { return items_ != nullptr; }

  /// Valid until the next call of `appended` on any copy.
  std::span<const Tensor> items() const { return {items_ ? items_->data() : nullptr, count_}; }

  /// Takes constant time when called on the longest copy, as a loop that builds a sequence does.
  Container appended(Tensor item) const {
    Container result = items_ && items_->size() == count_
                           ? *this
                           : Container(std::vector<Tensor>(items().begin(), items().end()));
    result.items_->push_back(std::move(item));
    ++result.count_;
    return result;
  }

 private:
  size_t count_ = 0;
  std::shared_ptr<std::vector<Tensor>> items_;
};

}  // namespace kiln
