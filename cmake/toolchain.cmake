set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Each layer in src/CMakeLists.txt names its own level of optimization.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

# Contraction is off so that a fused multiply-add happens only where a kernel asks for one.
add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare $<$<BOOL:${KILN_WERROR}>:-Werror>
  -ffp-contract=off -fno-math-errno -fno-semantic-interposition -fvisibility-inlines-hidden
  -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)

find_program(KILN_CCACHE ccache)
if(KILN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${KILN_CCACHE})
endif()
