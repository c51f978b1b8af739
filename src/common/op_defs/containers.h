#pragma once

#include "common/op_defs/data_dependent_shapes.h"
#include "kiln/datum.h"

// Ops on sequences and optionals. A position is an int64 scalar. A negative one counts from the
// end, and one that is out of range is an error.
//
// The ops that take tensors out of a container also check them against the shape that it declares.
// That is their effect: other nodes may rely on the shape, and yet never read the tensor.

namespace kiln {

/// Maps a position in a sequence of `length` tensors to [0, end), or throws.
inline int64_t checked_position(int64_t position, int64_t length, int64_t end) {
  if (position < -length || position >= end) {
    fail("position {} is out of range for a sequence of {} tensors", position, length);
  }
  return position < 0 ? position + length : position;
}

/// (tensors...)
struct MakeSequence {
  static constexpr std::string_view kName = "make_sequence";
  DType dtype = DType::kFloat32;
  void fields(auto& visit) { visit("dtype", dtype); }
};

/// (sequence, tensor, position). With no position it appends, in constant time.
struct SequenceInsert {
  static constexpr std::string_view kName = "sequence_insert";
};

/// (sequence, position)
struct SequenceErase {
  static constexpr std::string_view kName = "sequence_erase";
};

/// (sequence, position)
struct SequenceAt {
  static constexpr std::string_view kName = "sequence_at";
  static constexpr bool kHasEffects = true;
  DataDependentShapes shapes;
  void fields(auto& visit) { visit("shapes", shapes); }
};

/// (sequence) to an int64 scalar.
struct SequenceLength {
  static constexpr std::string_view kName = "sequence_length";
};

/// (x, lengths): cuts `x` along `axis` into pieces of these int64 lengths. Without them each piece
/// is `chunk` long, except that the last may be shorter.
struct SplitToSequence {
  static constexpr std::string_view kName = "split_to_sequence";
  int64_t axis = 0;
  Dim chunk = 1;
  /// Only for chunks of 1.
  bool drop_axis = false;
  void fields(auto& visit) {
    visit("axis", axis), visit("chunk", chunk), visit("drop_axis", drop_axis);
  }
};

/// (sequence), which must not be empty.
struct ConcatSequence {
  static constexpr std::string_view kName = "concat_sequence";
  static constexpr bool kHasEffects = true;
  int64_t axis = 0;
  /// Whether to stack the tensors along a new axis.
  bool new_axis = false;
  DataDependentShapes shapes;
  void fields(auto& visit) {
    visit("axis", axis), visit("new_axis", new_axis), visit("shapes", shapes);
  }
};

/// (x) to an optional that holds it.
struct MakeOptional {
  static constexpr std::string_view kName = "make_optional";
};

/// An optional that holds nothing.
struct MakeNone {
  static constexpr std::string_view kName = "make_none";
  Kind kind = Kind::kTensor;
  DType dtype = DType::kFloat32;
  void fields(auto& visit) { visit("kind", kind), visit("dtype", dtype); }
};

/// (optional) to a bool scalar.
struct HasValue {
  static constexpr std::string_view kName = "has_value";
};

/// (optional) to what it holds. It is an error if that is nothing.
struct Unwrap {
  static constexpr std::string_view kName = "unwrap";
  static constexpr bool kHasEffects = true;
  bool is_tensor = true;
  DataDependentShapes shapes;
  void fields(auto& visit) { visit("is_tensor", is_tensor), visit("shapes", shapes); }
};

}  // namespace kiln
