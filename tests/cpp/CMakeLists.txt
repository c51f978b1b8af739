# kiln_tests has them all. A group is also a program of its own, which builds sooner: the runtime's
# is for ThreadSanitizer, and the kernels' for another processor.
add_executable(kiln_tests)

function(kiln_test_group name library)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(objects kiln_${name}_test_objects)
  add_library(${objects} OBJECT ${sources})
  kiln_compile_by_folder(${objects})
  target_include_directories(${objects} PRIVATE .)
  target_compile_options(${objects} PRIVATE -O0)
  target_link_libraries(${objects} PUBLIC ${library} kiln_internals ${KILN_FMT} GTest::gmock_main)
  add_executable(kiln_${name}_tests EXCLUDE_FROM_ALL)
  target_link_libraries(kiln_${name}_tests PRIVATE ${objects})
  target_link_libraries(kiln_tests PRIVATE ${objects})
endfunction()

kiln_test_group(runtime kiln::runtime common/base runtime)
kiln_test_group(kernel kiln::runtime kernels)
kiln_test_group(compiler kiln::compiler common/package compiler)
target_compile_definitions(kiln_compiler_test_objects
                           PRIVATE KILN_STORED_PACKAGES="${PROJECT_SOURCE_DIR}/tests/packages")

add_test(NAME kiln_tests COMMAND kiln_tests --gtest_brief=1 --gtest_filter=-Nvrtc.*)
# A test of its own, so that its skipping shows where there is no CUDA toolkit.
add_test(NAME nvrtc COMMAND kiln_tests --gtest_filter=Nvrtc.*)
set_tests_properties(nvrtc PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
