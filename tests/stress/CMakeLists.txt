# The stress program, once for each sanitizer. Only `make stress` builds them.
#
# The kernels take minutes to compile and hold no locks, so their ordinary objects are linked in.
# The rest is compiled unoptimized, which saves far more time in building than it costs in running.

set(layers base opset package plugins runtime devices/cpu)
list(TRANSFORM layers REPLACE "^(.+)$" "${PROJECT_SOURCE_DIR}/src/\\1/*.cc")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc ${layers})

foreach(sanitizer thread address)
  set(target kiln_stress_${sanitizer})
  add_executable(${target} EXCLUDE_FROM_ALL ${sources})
  target_compile_options(${target} PRIVATE -O0 -g1 -fsanitize=${sanitizer})
  target_link_options(${target} PRIVATE -fsanitize=${sanitizer})
  target_link_libraries(${target} PRIVATE kiln::runtime kiln_internals)
  kiln_compile_by_folder(${target})
endforeach()
