cmake_minimum_required(VERSION 3.25)
project(kiln_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(kiln REQUIRED)
endif()

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE kiln::compiler)

add_executable(scale_and_add scale_and_add.cc)
target_link_libraries(scale_and_add PRIVATE kiln::runtime)

add_executable(serve_digits serve_digits.cc)
target_link_libraries(serve_digits PRIVATE kiln::runtime)

add_executable(classify_digit classify_digit.cc)
target_link_libraries(classify_digit PRIVATE kiln::runtime)
