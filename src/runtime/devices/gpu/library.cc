#include "runtime/devices/gpu/library.h"

#include <dlfcn.h>

#include "common/base/error.h"

namespace kiln::gpu {

Library::Library(std::initializer_list<const char*> names, std::string_view complaint) {
  std::string first_reason;
  for (const char* name : names) {
    name_ = name;
    if ((handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL))) return;
    const char* reason = dlerror();
    if (first_reason.empty() && reason) first_reason = reason;
  }
  fail("{} ({})", complaint, first_reason);
}

bool Library::can_load(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL) != nullptr; }

void* Library::find(const char* name) const {
  void* function = dlsym(handle_, name);
  if (!function) fail("{} is too old, since it lacks {}; upgrade it", name_, name);
  return function;
}

}  // namespace kiln::gpu
