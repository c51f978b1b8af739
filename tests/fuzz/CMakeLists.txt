# Only a tree with KILN_SANITIZE=fuzzer can link these. They are declared in all, for clang-tidy.
add_custom_target(kiln_fuzzers)
foreach(reader npy onnx package text)
  add_executable(fuzz_${reader} EXCLUDE_FROM_ALL ${reader}.cc)
  target_link_libraries(fuzz_${reader} PRIVATE kiln::compiler kiln_internals)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  add_dependencies(kiln_fuzzers fuzz_${reader})
endforeach()
target_sources(fuzz_onnx PRIVATE protobuf_mutator.cc)
