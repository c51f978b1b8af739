#include "support/options.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <new>
#include <numeric>
#include <sstream>
#include <system_error>

#include "support/text.h"

namespace kiln::tool {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2 };

template <class Number>
Number parse(const std::string& text, Number low, Number high, const std::string& expected) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_in_range = value >= low && value <= high;
  if (error == std::errc() && end == text.data() + text.size() && is_in_range) return value;
  throw UsageError(fmt::format("'{}' is not {}", text, expected));
}

/// The fewest insertions, deletions and changes of a letter that turn one word into the other.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t changed = std::exchange(diagonal, row[j]) + (letter == to[j - 1] ? 0 : 1);
      row[j] = std::min({changed, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Such as "; did you mean 'bench'?", or nothing if no command is near.
std::string suggestion(CLI::App& app, const std::string& typed) {
  const std::string word = lowercase(typed);
  size_t least = 3;
  std::string text;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string& name = command->get_name();
    const bool extends = word.size() > 2 && (word.starts_with(name) || name.starts_with(word));
    const size_t distance = extends ? 1 : edit_distance(word, name);
    if (distance >= least) continue;
    least = distance;
    text = "; did you mean '" + name + "'?";
  }
  return text;
}

int parse_and_run(CLI::App& app, std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    fmt::print("{}", text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> extras = app.remaining();
    if (app.get_subcommands().empty() && !extras.empty() && !extras[0].starts_with('-')) {
      throw UsageError("there is no command '" + extras[0] + "'" + suggestion(app, extras[0]));
    }
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty() && !app.get_subcommands({}).empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  return kDone;
}

}  // namespace

Option Option::required() const { return Option(option_->required()); }
Option Option::excludes(Option other) const { return Option(option_->excludes(other.option_)); }
Option Option::hidden() const { return Option(option_->group("")); }

Option Option::repeated() const {
  if (option_->get_positional()) option_->expected(1, -1)->allow_extra_args();
  return Option(option_->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
}

Command Command::subcommand(const std::string& name, const std::string& help) const {
  return Command(*app_->add_subcommand(name, help)->footer(""));
}

Option Command::option(const std::string& names, const std::string& form, const std::string& help,
                       Take take) const {
  const auto take_all = [names, take = std::move(take), note = note_](const CLI::results_t& texts) {
    if (note) note(names);
    try {
      std::ranges::for_each(texts, take);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}: {}", names, error.what()));
    }
    return true;
  };
  return Option(
      app_->add_option(names, CLI::callback_t(take_all), help)->type_name(form)->group(group_));
}

Option Command::flag(const std::string& names, const std::string& help,
                     std::function<void()> set) const {
  const auto note_and_set = [names, set = std::move(set), note = note_] {
    if (note) note(names);
    set();
  };
  return Option(app_->add_flag_callback(names, note_and_set, help)->group(group_));
}

Command Command::group(std::string heading) const {
  Command command = *this;
  command.group_ = std::move(heading);
  return command;
}

void Command::examples(const std::vector<std::string>& lines) const {
  std::string text = lines.size() == 1 ? "Example:" : "Examples:";
  for (const std::string& line : lines) text += "\n  kiln " + line;
  app_->footer(text);
}

void Command::on_run(std::function<void()> run) const { app_->callback(std::move(run)); }

Command Command::noting(Take note) const {
  Command command = *this;
  command.note_ = std::move(note);
  return command;
}

int run_program(const std::string& name, const std::string& help,
                std::vector<std::string> arguments,
                const std::function<void(const Command&)>& declare) {
  const auto report = [&](std::string_view message, ExitStatus status) {
    std::fprintf(stderr, "%s: %s\n", name.c_str(), printable(message, true).c_str());
    return status;
  };
  try {
    CLI::App app(help, name);
    app.set_version_flag("--version", "kiln " KILN_VERSION);
    app.require_subcommand(0, 1);
    declare(Command(app));
    const int status = parse_and_run(app, std::move(arguments));
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category());
    return status;
  } catch (const UsageError& error) {
    return report(std::string(error.what()) + "\nRun with --help for more.", kWrongUsage);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kFailed);
  } catch (const std::system_error& error) {
    if (std::ferror(stdout) == 0) return report(error.what(), kFailed);
    return report("cannot write to standard output: " + error.code().message(), kFailed);
  } catch (const std::exception& error) {
    return report(error.what(), kFailed);
  }
}

int64_t parse_integer(const std::string& text, int64_t low, int64_t high) {
  return parse(text, low, high,
               low == 0 && high == INT64_MAX ? "a size"
                                             : fmt::format("an integer from {} to {}", low, high));
}

double parse_number(const std::string& text, double low, double high) {
  return parse(text, low, high, fmt::format("a number from {:g} to {:g}", low, high));
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; !text.empty() && start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

NameAndValue split_assignment(const std::string& text, bool at_last) {
  const size_t at = at_last ? text.rfind('=') : text.find('=');
  if (at == std::string::npos) throw UsageError("'" + text + "' lacks an '='");
  return {text.substr(0, at), text.substr(at + 1)};
}

}  // namespace kiln::tool
