# A library of all the sources under some folders.
function(kiln_library name kind optimization)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(kiln_${name} ${kind} ${sources})
  target_compile_options(kiln_${name} PRIVATE ${optimization})
  target_include_directories(kiln_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(kiln_${name} PRIVATE $<BUILD_INTERFACE:kiln_internals>)
  target_precompile_headers(kiln_${name} PRIVATE ${kiln_precompiled_headers})
  kiln_compile_by_folder(kiln_${name})
endfunction()

# What the command and the Python module may not see.
add_library(kiln_internals INTERFACE)
target_include_directories(kiln_internals INTERFACE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kiln_internals INTERFACE ${KILN_FMT})

set(schema ${CMAKE_CURRENT_BINARY_DIR}/common/package/schema_generated.h)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${KILN_FLATC} --cpp -o common/package ${CMAKE_CURRENT_SOURCE_DIR}/common/package/schema.fbs
  DEPENDS common/package/schema.fbs)

add_custom_target(kiln_schema DEPENDS ${schema})

kiln_library(cpu_kernels OBJECT "${kiln_kernel_optimization}" kernels/cpu)

kiln_library(runtime STATIC $<$<CONFIG:Release>:-O2>
             common kernels/plugin kernels/portable kernels/gpu runtime)
add_library(kiln::runtime ALIAS kiln_runtime)
add_dependencies(kiln_runtime kiln_schema)
target_sources(kiln_runtime PRIVATE $<TARGET_OBJECTS:kiln_cpu_kernels>)
target_link_libraries(kiln_runtime PRIVATE ${KILN_FMT} Threads::Threads ${CMAKE_DL_LIBS} ${KILN_RE2}
                                           ${KILN_XXHASH})

# The shared C library has its own copy of this file, and must be able to leave this one out.
set_source_files_properties(runtime/serving/c_api.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

kiln_library(compiler STATIC $<$<CONFIG:Release>:-O1> compiler)
add_library(kiln::compiler ALIAS kiln_compiler)
target_link_libraries(kiln_compiler PUBLIC kiln::runtime PRIVATE ${KILN_YAML} ${KILN_EXIF})

# A plugin needs only the headers.
add_library(kiln_plugin INTERFACE)
add_library(kiln::plugin ALIAS kiln_plugin)
target_include_directories(kiln_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(kiln_plugin INTERFACE cxx_std_20)
