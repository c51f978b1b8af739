#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

// Declares commands and their options. Only options.cc includes CLI11, which is slow to compile.

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace kiln::tool {

/// Ends the program with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Receives an option's text while the line is parsed, and may throw `UsageError`.
using Take = std::function<void(const std::string&)>;

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required() const;
  /// It may be given many times, or for a positional argument, take all that remain.
  Option repeated() const;
  Option excludes(Option other) const;
  /// Leaves it out of the help.
  Option hidden() const;

 private:
  CLI::Option* option_;
};

class Command {
 public:
  explicit Command(CLI::App& app) : app_(&app) {}

  Command subcommand(const std::string& name, const std::string& help) const;
  /// `names` is such as "-o,--output", or "MODEL" for a positional argument.
  Option option(const std::string& names, const std::string& form, const std::string& help,
                Take take) const;
  Option flag(const std::string& names, const std::string& help, std::function<void()> set) const;
  /// The same command, whose help lists the options that it is given from now on under this
  /// heading.
  Command group(std::string heading) const;

  /// Ends the help with these lines, each of which follows "kiln ".
  void examples(const std::vector<std::string>& lines) const;

  /// Runs after all options have been taken, if this is the command that was chosen.
  void on_run(std::function<void()> run) const;

  /// The same command, which also calls `note` with the names of each of its options that is given.
  Command noting(Take note) const;

 private:
  CLI::App* app_;
  Take note_;
  std::string group_ = "Options";
};

/// Declares a program's commands, parses its arguments and runs it. Returns its exit status, having
/// reported any error.
int run_program(const std::string& name, const std::string& help,
                std::vector<std::string> arguments,
                const std::function<void(const Command&)>& declare);

// What follows throws `UsageError` for text that does not fit.

int64_t parse_integer(const std::string& text, int64_t low = 0, int64_t high = INT64_MAX);
double parse_number(const std::string& text, double low, double high);
std::vector<std::string> split(const std::string& text, char separator);

struct NameAndValue {
  std::string name;
  std::string value;
};

/// Splits NAME=VALUE at the first '=', or at the last if the value cannot contain one.
NameAndValue split_assignment(const std::string& text, bool at_last);

template <class Value>
void assign_once(std::map<std::string, Value>& values, const std::string& name, Value value) {
  if (!values.emplace(name, std::move(value)).second) {
    throw UsageError("'" + name + "' is given twice");
  }
}

inline Take into(std::string& place) {
  return [&place](const std::string& text) { place = text; };
}

inline Take into(int& place, int low, int high) {
  return [=, &place](const std::string& text) { place = parse_integer(text, low, high); };
}

inline std::function<void()> sets(bool& place) {
  return [&place] { place = true; };
}

}  // namespace kiln::tool
