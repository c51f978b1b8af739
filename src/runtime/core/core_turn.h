#pragma once

namespace kiln {

/// While it lives, so many of the process's cores are not given to another turn. Turns begin in the
/// order of their making.
class CoreTurn {
 public:
  /// Waits for the cores, or for all that there are if those are fewer. With 0, it does nothing.
  explicit CoreTurn(int cores);
  ~CoreTurn();
  CoreTurn(const CoreTurn&) = delete;
  CoreTurn& operator=(const CoreTurn&) = delete;

 private:
  int cores_;
};

}  // namespace kiln
