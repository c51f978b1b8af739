add_executable(kiln_command bench.cc inspect.cc json.cc main.cc model.cc run.cc text.cc verify.cc)
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln)
target_compile_definitions(kiln_command PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_command PRIVATE kiln::compiler fmt::fmt)

# Optimizing CLI11 and the JSON library doubles their time to compile, for nothing.
set_source_files_properties(json.cc main.cc PROPERTIES COMPILE_OPTIONS -O0)
