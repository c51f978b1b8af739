#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace kiln {

/// A graph as a list of steps over numbered buffers, whose sizes are still symbolic. It is where
/// the sharing of memory is decided.
struct Schedule {
  static constexpr int kAbsent = -1;

  struct Buffer {
    Type type;
    std::string name;
    std::optional<Tensor> constant;
    /// The buffer whose memory this is: itself, unless it is a view or is written in place.
    int owner = 0;
    /// The buffer whose elements these are: itself, unless it is a view.
    int source = 0;
    /// As `Value::is_invariant`.
    bool is_invariant = false;
  };

  struct Step {
    Op op;
    /// The op's, with sizes resolved, and without its `UnbackedSymbols`.
    Attributes attributes;
    Origin origin;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<int> new_symbols;
    std::vector<Schedule> regions;
  };

  /// A symbol that takes its value from an axis of an argument.
  struct Binding {
    int argument;
    int axis;
    int symbol;
  };

  std::vector<Buffer> buffers;
  std::vector<int> arguments;
  std::vector<Binding> bindings;
  std::vector<Requirement> requirements;
  std::vector<Step> steps;
  std::vector<int> results;

  /// For each buffer that owns memory, the last step that touches it; `steps.size()` for a result.
  std::vector<int> last_uses() const;
};

Schedule make_schedule(const Graph& graph);

/// Checks that each buffer is written before it is read, and is not overwritten in between. Only a
/// faulty pass can break that, so a violation throws `std::logic_error`.
void verify_schedule(const Schedule& schedule);

}  // namespace kiln
