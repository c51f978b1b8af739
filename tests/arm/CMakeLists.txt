# The kernels' tests for aarch64, as one static program. It needs no library that is built for Arm:
# GoogleTest comes from Debian's sources, and the rest from headers.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(kiln_arm_tests LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(KILN_BY_FOLDER ON)
set(KILN_WERROR ON)
include(${root}/cmake/toolchain.cmake)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/dependencies)
foreach(library fmt hwy)
  file(CREATE_LINK /usr/include/${library} ${PROJECT_BINARY_DIR}/dependencies/${library} SYMBOLIC)
endforeach()
set(google /usr/src/googletest)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/dependencies ${google}/googletest
                    ${google}/googletest/include ${google}/googlemock/include)
include_directories(${root}/include ${root}/src ${root}/tests/cpp)
add_compile_definitions(FMT_HEADER_ONLY)
add_compile_options(-Wno-psabi)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/kernels/cpu/*.cc ${root}/src/common/base/*.cc)
list(FILTER sources EXCLUDE REGEX "packers.cc|pattern.cc")
add_library(kernels STATIC ${sources} ${root}/src/kernels/portable/strided.cc)
target_compile_options(kernels PRIVATE -O2)
kiln_compile_by_folder(kernels)

file(GLOB tests CONFIGURE_DEPENDS ${root}/tests/cpp/kernels/*.cc)
add_executable(kiln_kernel_tests ${tests})
target_compile_options(kiln_kernel_tests PRIVATE -O1)
kiln_compile_by_folder(kiln_kernel_tests)
target_sources(kiln_kernel_tests PRIVATE ${google}/googletest/src/gtest-all.cc
                                         ${google}/googletest/src/gtest_main.cc)
target_link_libraries(kiln_kernel_tests PRIVATE kernels -static)
