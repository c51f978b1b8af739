#include "support/python.h"

#include <unistd.h>

#include <filesystem>

#include "support/errors.h"

namespace kiln::tool {
namespace {

// The working folder leaves the search path, so that no file there is taken for a module.
constexpr const char* kLauncher = R"(
import importlib, sys
sys.path[:] = filter(None, sys.path)
module, advice, *arguments = sys.argv[1:]
try:
    main = importlib.import_module(module).main
except ImportError as error:
    sys.exit(f"kiln: error: {error}; {advice}")
sys.exit(main(arguments))
)";

[[noreturn]] void hand_over_to_python(const std::string& module, const std::string& extra,
                                      const std::vector<std::string>& arguments) {
  const std::string advice = fmt::format("install it with `pip install 'tensorkiln[{}]'`", extra);
  std::error_code ignored;
  const std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("python3");
  for (const std::string& python : {beside, std::string("python3")}) {
    std::vector<std::string> words = {python, "-c", kLauncher, "tensorkiln." + module, advice};
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::vector<char*> pointers(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
    execvp(python.c_str(), pointers.data());
  }
  fail("this command needs python3, with Kiln's module; {}", advice);
}

}  // namespace

PythonCommand::PythonCommand(const Command& command, const std::string& module,
                             const std::string& extra)
    : command_(command), arguments_(std::make_shared<std::vector<std::string>>()) {
  command.on_run([=, given = arguments_] { hand_over_to_python(module, extra, *given); });
}

Option PythonCommand::text(const std::string& name, const std::string& form,
                           const std::string& help, const Take& check) const {
  return command_.option(name, form, help, [=, given = arguments_](const std::string& value) {
    if (check) check(value);
    given->insert(given->end(), {name, value});
  });
}

Option PythonCommand::integer(const std::string& name, const std::string& help, int64_t low,
                              int64_t high) const {
  return text(name, "N", help, [=](const std::string& value) { parse_integer(value, low, high); });
}

Option PythonCommand::number(const std::string& name, const std::string& help, double high) const {
  return text(name, "X", help, [=](const std::string& value) { parse_number(value, 0, high); });
}

Option PythonCommand::flag(const std::string& name, const std::string& help) const {
  return command_.flag(name, help,
                       [=, given = arguments_] { given->insert(given->end(), {name, ""}); });
}

}  // namespace kiln::tool
