#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/datum.h"
#include "kiln/package.h"
#include "kiln/trace.h"

namespace kiln {

using NamedData = std::map<std::string, Datum, std::less<>>;

struct RunnerOptions {
  /// Threads that share one request. With 0, every core that the process may use.
  int threads = 0;
  /// Records every request.
  std::optional<Trace> trace;
};

/// Runs a package. Any number of threads may call `run` at once.
class Runner {
 public:
  explicit Runner(Package package, const RunnerOptions& options = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// Inputs are read where they lie, and never written. Outputs belong to the caller.
  NamedData run(const NamedData& inputs) const;

  /// The same, with inputs and outputs in the order of `Package::inputs()` and `outputs()`.
  std::vector<Datum> run_in_order(std::span<const Datum> inputs) const;

  /// Puts named inputs in order. Throws if one is unknown, or missing and not optional.
  std::vector<Datum> order_inputs(const NamedData& inputs) const;

  /// Writes a training package's weights and optimizer state, as a file to load after a package's.
  void save_checkpoint(const std::filesystem::path& file) const;

  const Package& package() const;
  int threads() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kiln
