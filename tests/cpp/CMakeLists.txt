file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(kiln_tests ${sources})
kiln_compile_by_folder(kiln_tests)
target_include_directories(kiln_tests PRIVATE .)
target_compile_options(kiln_tests PRIVATE -O0)
target_link_libraries(kiln_tests PRIVATE kiln::compiler kiln_internals GTest::gmock_main)

# Those that need only the runtime, for ThreadSanitizer.
file(GLOB sources CONFIGURE_DEPENDS base/*.cc runtime/*.cc)
add_executable(kiln_runtime_tests EXCLUDE_FROM_ALL ${sources})
kiln_compile_by_folder(kiln_runtime_tests)
target_link_libraries(kiln_runtime_tests PRIVATE kiln::runtime kiln_internals GTest::gmock_main)

add_test(NAME kiln_tests COMMAND kiln_tests --gtest_brief=1 --gtest_filter=-Nvrtc.*)
# A test of its own, so that its skipping shows where there is no CUDA toolkit.
add_test(NAME nvrtc COMMAND kiln_tests --gtest_filter=Nvrtc.*)
set_tests_properties(nvrtc PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
