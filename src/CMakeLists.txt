# Each folder is a layer, and holds all of that layer's sources.
function(kiln_sources target optimization)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS
                                $<$<CONFIG:Release>:${optimization}>)
  endforeach()
endfunction()

# What the command and the Python module may not see.
add_library(kiln_internals INTERFACE)
target_include_directories(kiln_internals INTERFACE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kiln_internals INTERFACE fmt::fmt)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/package/schema_generated.h)
add_custom_command(
  OUTPUT ${schema}
  COMMAND ${KILN_FLATC} --cpp -o package ${CMAKE_CURRENT_SOURCE_DIR}/package/schema.fbs
  DEPENDS package/schema.fbs)

add_library(kiln_runtime STATIC ${schema})
add_library(kiln::runtime ALIAS kiln_runtime)
kiln_sources(kiln_runtime -O2 base opset package kernels/portable runtime devices)
kiln_sources(kiln_runtime -O3 kernels/cpu)
target_include_directories(kiln_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kiln_runtime PRIVATE $<BUILD_INTERFACE:kiln_internals> fmt::fmt ${KILN_XXHASH}
                                           Threads::Threads ${KILN_RE2})

add_library(kiln_compiler STATIC)
add_library(kiln::compiler ALIAS kiln_compiler)
kiln_sources(kiln_compiler -O1 ir ops onnx io passes lower backends compiler)
target_link_libraries(kiln_compiler PUBLIC kiln::runtime PRIVATE $<BUILD_INTERFACE:kiln_internals>)
