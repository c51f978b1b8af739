#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct kiln_plugin_operator;  // NOLINT(readability-identifier-naming): a C name.

namespace kiln {

/// An operator whose description has been checked. It lasts as long as the process.
struct PluginOperator {
  std::string_view plugin;
  const kiln_plugin_operator* definition = nullptr;
};

/// The operators that one compilation or one runner may use.
class Plugins {
 public:
  Plugins() = default;
  /// Loads the libraries, which stay mapped: one may have started threads. Throws if a file is not
  /// a plugin that this Kiln can use, or if two operators have one domain, name and version.
  explicit Plugins(std::span<const std::filesystem::path> libraries);

  /// The latest version up to `opset`, or null.
  const PluginOperator* find(std::string_view domain, std::string_view name, int64_t opset) const;

  const std::vector<PluginOperator>& operators() const { return operators_; }

 private:
  std::vector<PluginOperator> operators_;
};

/// Such as "Swish (domain com.example, version 1)".
std::string operator_text(std::string_view domain, std::string_view name, int64_t version);
std::string operator_text(const kiln_plugin_operator& op);

}  // namespace kiln
