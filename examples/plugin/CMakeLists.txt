cmake_minimum_required(VERSION 3.25)
project(kiln_example_plugin LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(kiln REQUIRED)
endif()

add_library(minkowski MODULE minkowski.cc)
target_link_libraries(minkowski PRIVATE kiln::plugin)
