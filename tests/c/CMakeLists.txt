# test_c_api.py builds this against an installed Kiln, with no C++ compiler in the project.

cmake_minimum_required(VERSION 3.25)
project(kiln_c_tests LANGUAGES C)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(kiln REQUIRED)
add_executable(c_api_test c_api_test.c)
target_link_libraries(c_api_test PRIVATE kiln::c)

add_subdirectory(../../examples/c example)
