cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

option(KILN_TESTS "Build the C++ tests and the kernel benchmarks" OFF)
option(KILN_PYTHON "Build the Python module" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools)
include(cmake/c_library.cmake)
if(KILN_PYTHON)
  add_subdirectory(python)
endif()
if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/cuda_mock)
  add_subdirectory(tests/stress)
  add_subdirectory(benchmarks/kernels)
  add_subdirectory(examples/cpp)
  add_subdirectory(examples/plugin)
  # Linking all of the runtime, used or not, proves that no part of it needs the compiler.
  set_target_properties(classify_digit PROPERTIES LINK_LIBRARY_OVERRIDE_kiln_runtime WHOLE_ARCHIVE)
  target_link_options(classify_digit PRIVATE LINKER:--no-gc-sections)
endif()

include(cmake/install.cmake)
