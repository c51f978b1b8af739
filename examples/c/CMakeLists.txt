cmake_minimum_required(VERSION 3.25)
project(kiln_c_example LANGUAGES C)

find_package(kiln REQUIRED)

add_executable(classify_digit_c classify_digit.c)
target_link_libraries(classify_digit_c PRIVATE kiln::c)
