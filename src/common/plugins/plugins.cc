#include "common/plugins/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/base/error.h"
#include "common/base/protected_files.h"
#include "common/plugins/definition.h"
#include "kiln/plugin.h"

namespace kiln {
namespace {

const kiln_plugin& open_plugin(const std::filesystem::path& file) {
  std::error_code error;
  // The loader would search the system's folders for a bare name.
  const std::filesystem::path path = std::filesystem::canonical(file, error);
  if (error) fail("{}", error.message());
  if (!std::filesystem::is_regular_file(path, error)) fail("it is not a file");
  note_file_read(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc and musl keep this message for each thread.
  if (!library) fail("it cannot be loaded: {}", dlerror());
  void* entry = dlsym(library, "kiln_plugin_entry");
  if (!entry) {
    dlclose(library);
    fail("it does not export kiln_plugin_entry, so it is not a plugin for Kiln");
  }
  const kiln_plugin* plugin = reinterpret_cast<decltype(&kiln_plugin_entry)>(entry)();
  if (!plugin) fail("its kiln_plugin_entry returned NULL");
  check_plugin(*plugin);
  return *plugin;
}

}  // namespace

Plugins::Plugins(std::span<const std::filesystem::path> libraries) {
  std::set<const kiln_plugin*> opened;
  std::map<std::string, const std::filesystem::path*> sources;
  for (const std::filesystem::path& file : libraries) {
    const kiln_plugin* plugin =
        with_context([&] { return fmt::format("plugin '{}'", file.string()); },
                     [&] { return &open_plugin(file); });
    if (!opened.insert(plugin).second) continue;
    for (const kiln_plugin_operator* op : std::span(plugin->operators, plugin->operator_count)) {
      const auto [source, is_new] = sources.emplace(operator_text(*op), &file);
      if (!is_new) {
        fail("the operator {} is defined twice: by plugin '{}' and by plugin '{}'", source->first,
             source->second->string(), file.string());
      }
      operators_.push_back({plugin->name, op});
    }
  }
}

const PluginOperator* Plugins::find(std::string_view domain, std::string_view name,
                                    int64_t opset) const {
  const PluginOperator* best = nullptr;
  for (const PluginOperator& candidate : operators_) {
    const kiln_plugin_operator& op = *candidate.definition;
    if (op.name != name || op.domain != domain || op.version > opset) continue;
    if (!best || op.version > best->definition->version) best = &candidate;
  }
  return best;
}

std::string operator_text(std::string_view domain, std::string_view name, int64_t version) {
  return fmt::format("{} (domain {}, version {})", name, domain, version);
}

std::string operator_text(const kiln_plugin_operator& op) {
  return operator_text(op.domain, op.name, op.version);
}

}  // namespace kiln
