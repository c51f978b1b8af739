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

}  // namespace

void hand_over_to_python(const std::string& module, const std::string& extra,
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

}  // namespace kiln::tool
