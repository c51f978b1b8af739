#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::gpu {

/// A shared library that Kiln is not linked to. It stays loaded for good, as drivers expect.
class Library {
 public:
  /// Loads the first of `names` that it can. If none, throws `complaint` and the loader's reason.
  Library(std::initializer_list<const char*> names, std::string_view complaint);

  static bool can_load(const char* name);

  /// Throws if the library lacks the function.
  template <class Pointer>
  Pointer function(const char* name) const {
    return reinterpret_cast<Pointer>(find(name));
  }

 private:
  void* find(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace kiln::gpu
