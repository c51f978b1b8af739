#include "runtime/devices/gpu/driver.h"

#include "runtime/core/per_process.h"

namespace kiln::gpu {

std::vector<Hardware> Api::list_if_any() const try {
  if (!is_installed()) return {};
  refuse_if_forked();
  return list();
} catch (const Error&) {
  return {};
}

bool is_forked() {
  static const int first = process_generation();
  return first != process_generation();
}

void refuse_if_forked() {
  if (!is_forked()) return;
  fail(
      "a process cannot use GPUs that were listed or opened before it forked; start it with "
      "'spawn'");
}

}  // namespace kiln::gpu
