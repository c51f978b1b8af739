#include "compiler/bundle/toolchain.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <sstream>

#include "common/base/atomic_file.h"
#include "common/base/error.h"
#include "common/base/interrupt.h"

namespace kiln::bundle {
namespace {

namespace fs = std::filesystem;

#ifdef __aarch64__
constexpr std::string_view kHostTarget = "aarch64";
#else
constexpr std::string_view kHostTarget = "x86_64";
#endif

std::vector<std::string> compiler_for(const std::string& target) {
  const char* chosen = std::getenv("CXX");
  std::istringstream text(chosen ? chosen : "");
  std::vector<std::string> words{std::istream_iterator<std::string>(text), {}};
  if (words.empty()) return {target == kHostTarget ? "c++" : target + "-linux-gnu-g++"};
  if (words[0].find('/') != std::string::npos) words[0] = fs::absolute(words[0]);
  return words;
}

std::vector<std::string> archives_for(const std::string& target, fs::path runtimes) {
  if (runtimes.empty()) {
    runtimes = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/kiln";
  }
  std::vector<std::string> archives;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(runtimes / target, ignored)) {
    if (file.extension() == ".a") archives.push_back(absolute(file));
  }
  if (archives.empty()) {
    fail("this Kiln has no runtime for {} in '{}'{}", target, runtimes.string(),
         target == kHostTarget ? "" : "; install a wheel, or build with KILN_AARCH64_COMPILER");
  }
  std::ranges::sort(archives);
  return archives;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

}  // namespace

Toolchain::Toolchain(const BundleOptions& options) {
  const std::string target = options.target.empty() ? std::string(kHostTarget) : options.target;
  compiler_ = compiler_for(target);
  archives_ = archives_for(target, options.runtimes);
  std::error_code error;
  std::string pattern = absolute(fs::temp_directory_path(error) / "kiln-bundle-XXXXXX");
  if (error || !mkdtemp(pattern.data())) {
    fail("cannot make a temporary folder: {}", error ? error.message() : errno_text());
  }
  folder_ = pattern;
  try {
    const std::string machine = first_line(call(compiler_, {"-dumpmachine"}));
    if (machine.starts_with(target)) return;
    fail("'{}' compiles for {}; set CXX to a compiler for {}", compiler_[0], machine, target);
  } catch (...) {
    fs::remove_all(folder_, error);
    throw;
  }
}

Toolchain::~Toolchain() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Toolchain::add_file(const std::string& name, Bytes contents) const {
  AtomicFile file(folder_ / name, AtomicFile::Durability::kUnsynced);
  file.write(contents);
  file.commit();
}

std::shared_ptr<const MappedFile> Toolchain::build_object(const std::string& source,
                                                          const Words& exports) const {
  // Groups are dissolved, or the final link would drop them for another bundle's of the same names.
  Words link = {"-fPIC",
                "-r",
                "-nostdlib",
                source,
                "-o",
                "whole.o",
                "-Wl,--gc-sections,--force-group-allocation,--start-group"};
  link.insert(link.end(), archives_.begin(), archives_.end());
  link.emplace_back("-Wl,--end-group");
  Words hide = {"--strip-unneeded", "whole.o", "bundle.o"};
  for (const std::string& symbol : exports) {
    link.push_back("-Wl,--require-defined=" + symbol);
    hide.push_back("--keep-global-symbol=" + symbol);
  }
  call(compiler_, link);
  call({first_line(call(compiler_, {"-print-prog-name=objcopy"}))}, hide);
  return MappedFile::open(InputFile(folder_ / "bundle.o", InputFile::Owner::kKiln));
}

std::string Toolchain::call(Words program, const Words& arguments) const {
  program.insert(program.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers(program.size() + 1);
  std::ranges::transform(program, pointers.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const fs::path log = folder_ / "log";
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // The shell gets its words as arguments, and so interprets none of them.
  std::string shell = "/bin/sh", flag = "-c", script = R"(cd "$0" && exec "$@")", folder = folder_;
  pointers.insert(pointers.begin(), {shell.data(), flag.data(), script.data(), folder.data()});
  pid_t child = 0;
  const int error = posix_spawn(&child, shell.c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run '{}': {}", program[0], std::strerror(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail("cannot wait for '{}': {}", program[0], errno_text());
  }
  poll_interrupt();
  constexpr int kNotFound = 127;
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNotFound) {
    fail("a bundle needs the program '{}'; install it, or set CXX to a C++ compiler", program[0]);
  }
  std::string output(as_text(MappedFile::open(InputFile(log, InputFile::Owner::kKiln))->bytes()));
  if (status != 0) fail("'{}' failed: {}", program[0], output);
  return output;
}

}  // namespace kiln::bundle
