#include "compiler/bundle/names.h"

#include <dlfcn.h>

#include <algorithm>
#include <set>

#include "common/base/error.h"

namespace kiln {
namespace {

constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int kiln linux long main mutable namespace new"
    " noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast std struct switch template this thread_local throw true try typedef typeid"
    " typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq"
    " BundleConfig SymbolTableEntry ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
char to_upper(char c) { return is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c; }

/// By Glow's rule, so that programs that were written for its bundles find their names.
std::string identifier(std::string_view text) {
  std::string name;
  for (const char c : text) {
    name += is_digit(c) || (to_upper(c) >= 'A' && to_upper(c) <= 'Z') ? c : '_';
  }
  return name.empty() || is_digit(name[0]) ? "A" + name : name;
}

/// A function named `exp` would be called in place of the C library's.
bool is_taken(const std::string& name) {
  return kReservedWords.find(" " + name + " ") != std::string_view::npos || name.starts_with('_') ||
         name.ends_with("_t") || dlsym(RTLD_DEFAULT, name.c_str());
}

std::string checked_name(const std::string& name) {
  if (name != identifier(name)) fail("the name '{}' is not a C identifier", name);
  if (is_taken(name)) fail("the name '{}' is reserved by C, C++ or their libraries", name);
  return name;
}

}  // namespace

std::string bundle_name(std::string_view text) {
  const std::string name = (identifier(text).starts_with('_') ? "A" : "") + identifier(text);
  return is_taken(name) ? name + "_model" : name;
}

namespace bundle {

Names::Names(const BundleOptions& options, const std::vector<Placeholder>& placeholders)
    : bundle(checked_name(options.name)),
      entry(options.entry.empty() ? bundle : checked_name(options.entry)) {
  std::ranges::transform(bundle, std::back_inserter(prefix), to_upper);
  std::set<std::string> taken;
  const auto reserve = [&](const std::string& name) {
    if (!taken.insert(name).second) fail("the name '{}' is one of the bundle's own", name);
  };
  std::ranges::for_each(symbols(), reserve);
  for (const char* macro :
       {"CONSTANT_MEM_SIZE", "MUTABLE_MEM_SIZE", "ACTIVATIONS_MEM_SIZE", "MEM_ALIGN"}) {
    reserve(prefix + "_" + macro);
  }
  taken.insert({"GLOW_SUCCESS", "GLOW_MEM_ALIGN", "GLOW_GET_ADDR"});

  // Names that need no change come first, so that a changed one never takes theirs.
  this->placeholders.resize(placeholders.size());
  for (const bool is_plain : {true, false}) {
    for (size_t i = 0; i < placeholders.size(); ++i) {
      const std::string base = identifier(placeholders[i].anchor.name);
      if ((base == placeholders[i].anchor.name) != is_plain) continue;
      std::string name = base;
      for (int copy = 2; !taken.insert(prefix + "_" + name).second; ++copy) {
        name = fmt::format("{}_{}", base, copy);
      }
      this->placeholders[i] = name;
    }
  }
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain =
        c >= ' ' && c <= '~' && std::string_view("\"\\?*").find(c) == std::string_view::npos;
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return literal + "\"";
}

}  // namespace bundle
}  // namespace kiln
