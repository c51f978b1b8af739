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
if(KILN_PYTHON)
  add_subdirectory(python)
endif()
if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(benchmarks/kernels)
endif()
