# Instruments everything for KILN_SANITIZE. The Makefile gives each choice a build tree of its own.

if(KILN_SANITIZE STREQUAL address)
  set(kiln_sanitizers address,undefined)
elseif(KILN_SANITIZE STREQUAL thread)
  set(kiln_sanitizers thread)
elseif(KILN_SANITIZE STREQUAL fuzzer)
  set(kiln_sanitizers address,undefined,fuzzer-no-link)
else()
  message(FATAL_ERROR "KILN_SANITIZE is '${KILN_SANITIZE}', not address, thread or fuzzer")
endif()

add_compile_options(-fsanitize=${kiln_sanitizers} -fno-sanitize-recover=all -gline-tables-only)
add_link_options(-fsanitize=${kiln_sanitizers})
add_compile_definitions(_GLIBCXX_ASSERTIONS)

# Threads and readers are the same for every instruction set, so one is enough for them.
if(NOT KILN_SANITIZE STREQUAL address)
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
endif()

if(KILN_SANITIZE STREQUAL fuzzer)
  add_compile_options(-O1)
  set(kiln_kernel_optimization -O0)
else()
  # Tests are not optimized, which saves more time in building than it costs in running. Half of
  # what is left would go to these.
  set(kiln_precompiled_headers
      <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable> <filesystem> <functional>
      <future> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread>
      <unordered_map> <variant> <vector> <fmt/format.h>)
endif()
