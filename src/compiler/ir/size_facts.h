#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/dim.h"
#include "common/base/relation.h"

namespace kiln {

/// A relation between sizes that could not be proved, and so is checked at run time.
struct Requirement {
  Relation relation;
  Dim a;
  Dim b;
  /// Such as "node 'fc' (MatMul): the inner sizes".
  std::string subject;
  Assumption assumption = Assumption::kNone;
};

/// What one graph knows and demands of its sizes. There is no solver: a required equality with a
/// bare symbol on one side replaces that symbol, and anything else is only recorded. A region
/// inherits the facts of the graph around it, and keeps its own to itself.
class SizeFacts {
 public:
  struct Symbol {
    Dim dim;
    std::string meaning;
    /// Symbols that the model gave one name share the id of the first.
    int namesake;
  };

  SizeFacts();
  /// A region keeps to what was known when it was made. What is learned outside later may
  /// contradict it, which means only that it never runs.
  SizeFacts for_region() const;

  /// With `is_declared`, `name` is one that the model chose for an input's axis. Real files reuse
  /// names for unrelated axes, so a shared name proves nothing. But where namesakes meet in a
  /// broadcast they are required to be equal, and neither may stand in as 1.
  Dim new_symbol(std::string name, std::string meaning, Range range, bool is_declared = false);
  const Symbol& symbol(int id) const;
  /// Of the whole model. Symbols are numbered in the order of their making.
  int symbol_count() const;

  /// Applies the equalities required so far.
  Dim resolve(const Dim& dim) const;
  /// Changes whenever `resolve` may.
  int version() const;

  /// Returns false if the relation cannot hold.
  bool require(Relation relation, const Dim& a, const Dim& b, FunctionRef<std::string()> subject,
               Assumption assumption = Assumption::kNone);
  /// Assumes each pair of namesakes in `a` and `b` to be equal, if that makes the two equal.
  void equate_namesakes(const Dim& a, const Dim& b, FunctionRef<std::string()> subject);

  /// Replaces a bare symbol by the other side, with no check, if that has only older symbols.
  void learn_equal(const Dim& a, const Dim& b);

  /// For a graph that no longer binds these symbols.
  void drop_requirements_on(const Dims& symbols);

  const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::map<int, Dim> replacements_;
  std::vector<Requirement> requirements_;
  std::set<uint64_t> required_;
};

}  // namespace kiln
