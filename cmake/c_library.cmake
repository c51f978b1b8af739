# libkiln.so: the runtime behind <kiln/kiln.h>, for programs that are not linked as C++.

set(kiln_c_exports ${PROJECT_BINARY_DIR}/kiln_c.map)
file(CONFIGURE OUTPUT ${kiln_c_exports} CONTENT "{ global: kiln_*; local: *; };\n")

add_library(kiln_c SHARED src/runtime/serving/c_api.cc)
add_library(kiln::c ALIAS kiln_c)
set_target_properties(kiln_c PROPERTIES OUTPUT_NAME kiln EXPORT_NAME c SOVERSION 0)
target_include_directories(kiln_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(kiln_c PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_c PRIVATE kiln::runtime kiln_internals ${KILN_FMT})
target_link_options(kiln_c PRIVATE LINKER:--version-script=${kiln_c_exports} LINKER:--no-undefined)
