# Cross-compiles the runtime that bundles for aarch64 take their code from. KILN_HOST_BUILD is a
# build of Kiln, which lends its headers and receives the archive. No library for Arm is needed.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
project(kiln_aarch64 LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(KILN_BY_FOLDER ON)
include(${root}/cmake/toolchain.cmake)
include_directories(SYSTEM ${KILN_HOST_BUILD}/dependencies)
include_directories(${root}/include ${root}/src ${KILN_HOST_BUILD}/src)
add_compile_definitions(NDEBUG ${kiln_private_fmt})
add_compile_options(-Wno-psabi -fmacro-prefix-map=${root}=)

set(folders common/base common/op_defs common/package kernels/cpu kernels/portable runtime/bundle
            runtime/devices/cpu)
list(TRANSFORM folders REPLACE "^.+$" "${root}/src/\\0/*.cc")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
add_library(kiln_runtime STATIC ${sources})
target_compile_options(kiln_runtime PRIVATE -O2)
set_target_properties(kiln_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY
                                              ${KILN_HOST_BUILD}/lib/kiln/aarch64)
kiln_compile_by_folder(kiln_runtime)

# The kernels' tests, as one static program. GoogleTest comes from Debian's sources.
if(KILN_TESTS)
  set(google /usr/src/googletest)
  file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/cpp/kernels/*.cc)
  add_executable(kiln_kernel_tests ${tests})
  target_compile_options(kiln_kernel_tests PRIVATE -O1)
  target_include_directories(kiln_kernel_tests PRIVATE ${root}/tests/cpp)
  target_include_directories(kiln_kernel_tests SYSTEM PRIVATE ${google}/googletest
                             ${google}/googletest/include ${google}/googlemock/include)
  kiln_compile_by_folder(kiln_kernel_tests)
  target_sources(kiln_kernel_tests PRIVATE ${google}/googletest/src/gtest-all.cc
                                           ${google}/googletest/src/gtest_main.cc)
  target_link_libraries(kiln_kernel_tests PRIVATE kiln_runtime -static)
endif()
