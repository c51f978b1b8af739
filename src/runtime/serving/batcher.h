#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/shape.h"
#include "kiln/runner.h"

namespace kiln::serving {

/// What decides which batches a request can join.
struct BatchShape {
  int64_t rows = 0;
  /// Requests can share a batch if their keys are equal.
  std::string key;
  /// The size of each axis that batches pad. Empty if this request is never padded.
  Ints lengths;
  /// With a padding mask, the real tokens in each row. Otherwise empty.
  Ints tokens;
};

/// The rows [begin, end) of one request.
struct Rows {
  std::span<const Datum> inputs;
  const BatchShape* shape = nullptr;
  int64_t begin = 0;
  int64_t end = 0;

  int64_t count() const { return end - begin; }
};

/// Knows where a package's batch axis lies. It joins requests' inputs, and takes the outputs apart.
class Batcher {
 public:
  /// `frozen` has a value for each of the package's inputs that is frozen. Throws if the package
  /// cannot be batched as `options` ask.
  Batcher(const Batching& options, Package package, std::span<const std::optional<Datum>> frozen);

  int64_t max_rows() const { return max_rows_; }
  /// 0 unless the package has a padding mask.
  int64_t max_tokens() const { return max_tokens_; }
  bool has_fixed_rows() const { return fixed_rows_ != Axis::kDynamic; }

  /// Checks a request's inputs, which may have any number of rows.
  BatchShape shape_of(std::span<const Datum> inputs) const;

  /// The inputs of one run. The parts must have one key, and `max_rows()` rows at most.
  std::vector<Datum> gather(std::span<const Rows> parts) const;

  /// Each part's own outputs, from those of the run that `gather` prepared.
  std::vector<std::vector<Datum>> scatter(std::span<const Rows> parts,
                                          std::vector<Datum> outputs) const;

  /// The outputs of a request that was split, from its parts' in order.
  std::vector<Datum> join(std::vector<std::vector<Datum>> parts) const;

 private:
  static constexpr int kNone = -1;

  struct Layout {
    /// With its batch axis made dynamic.
    Anchor anchor;
    int batch_axis = kNone;
    /// For each axis: an index into `BatchShape::lengths`, or `kNone`.
    std::vector<int> lengths;
    std::optional<Tensor> padding;
    bool is_frozen = false;
  };

  void find_axis_by_name(const std::string& name);
  void find_axis_by_position(int position);
  void set_max_tokens(int64_t wanted);
  void set_max_rows(int64_t wanted);
  void set_padding(std::map<std::string, double> padding);
  void plan_trimming();

  /// Empty if two axes with one name differ, since that leaves open what to trim an output to.
  Ints lengths_of(std::span<const Datum> inputs) const;
  /// Whether each output axis that padding would lengthen is just as long as what is padded.
  bool can_trim(std::span<const Datum> inputs, IntsView lengths) const;
  int64_t rows_in_run(std::span<const Rows> parts) const;
  Tensor gather_input(size_t index, std::span<const Rows> parts) const;

  Package package_;
  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
  /// The package's size for the batch axis, or `Axis::kDynamic`.
  int64_t fixed_rows_ = Axis::kDynamic;
  int64_t max_rows_ = 0;
  int64_t max_tokens_ = 0;
  std::vector<std::string> padded_axes_;
};

}  // namespace kiln::serving
