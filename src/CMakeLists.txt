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
target_compile_definitions(kiln_cpu_kernels PRIVATE ${kiln_private_fmt})
target_compile_definitions(kiln_runtime PRIVATE ${kiln_private_fmt})
# Highway's own assertions would need its library.
target_compile_definitions(kiln_cpu_kernels PRIVATE $<$<NOT:$<CONFIG:Release>>:HWY_IS_DEBUG_BUILD=0>)
# An installed runtime asks for RE2 by name, so that -static finds its archive.
cmake_path(GET KILN_RE2 PARENT_PATH re2_folder)
if(NOT SKBUILD)
  target_link_directories(kiln_runtime INTERFACE $<INSTALL_INTERFACE:${re2_folder}>)
endif()
target_link_libraries(kiln_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS}
                                           $<BUILD_INTERFACE:${KILN_RE2}> $<INSTALL_INTERFACE:re2>)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(common/package/checksum_avx2.cc
                              PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
endif()

# The shared C library has its own copy of this file, and must be able to leave this one out.
set_source_files_properties(runtime/serving/c_api.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                                       COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

kiln_library(compiler STATIC $<$<CONFIG:Release>:-O1> compiler)
add_library(kiln::compiler ALIAS kiln_compiler)
target_link_libraries(kiln_compiler PUBLIC kiln::runtime PRIVATE ${KILN_FMT} ${KILN_YAML} ${KILN_EXIF})

if(KILN_ONNXRUNTIME_INCLUDE AND NOT KILN_SANITIZE)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/provider.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: CreateEpFactories; ReleaseEpFactory; local: *; };\n")
  kiln_library(provider MODULE $<$<CONFIG:Release>:-O1> provider)
  set_target_properties(kiln_provider PROPERTIES OUTPUT_NAME onnxruntime_providers_kiln
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(kiln_provider SYSTEM PRIVATE ${KILN_ONNXRUNTIME_INCLUDE})
  target_compile_definitions(kiln_provider PRIVATE KILN_VERSION="${PROJECT_VERSION}")
  target_link_libraries(kiln_provider PRIVATE kiln::compiler)
  target_link_options(kiln_provider PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
endif()

# A plugin needs only the headers.
add_library(kiln_plugin INTERFACE)
add_library(kiln::plugin ALIAS kiln_plugin)
target_include_directories(kiln_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(kiln_plugin INTERFACE cxx_std_20)
