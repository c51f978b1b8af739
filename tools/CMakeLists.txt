file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(kiln_command ${sources})
kiln_compile_by_folder(kiln_command)
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln)
target_include_directories(kiln_command PRIVATE .)
target_compile_definitions(kiln_command PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_command PRIVATE kiln::compiler ${KILN_FMT})
foreach(alias model-compiler model-profiler)
  configure_file(${alias} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${alias} COPYONLY)
endforeach()

# Optimizing CLI11 and the JSON library doubles their time to compile, for nothing.
set_source_files_properties(support/json.cc support/options.cc PROPERTIES COMPILE_OPTIONS -O0)
