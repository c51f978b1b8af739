#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/options.h"

namespace kiln::tool {

/// A command that checks its options, and then replaces this process by Python. That calls `main`
/// of one of the package's modules, with the options' names and values in turn. It is the Python
/// beside this program, as in a virtual environment, or else the one on the path. If it or a
/// requirement is missing, the error names the package's `extra` to install.
class PythonCommand {
 public:
  PythonCommand(const Command& command, const std::string& module, const std::string& extra);

  Option text(const std::string& name, const std::string& form, const std::string& help,
              const Take& check = nullptr) const;
  Option integer(const std::string& name, const std::string& help, int64_t low = 0,
                 int64_t high = INT32_MAX) const;
  Option number(const std::string& name, const std::string& help, double high) const;
  /// Its value is empty.
  Option flag(const std::string& name, const std::string& help) const;

 private:
  Command command_;
  std::shared_ptr<std::vector<std::string>> arguments_;
};

}  // namespace kiln::tool
