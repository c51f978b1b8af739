file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(kiln_stress EXCLUDE_FROM_ALL ${sources})
kiln_compile_by_folder(kiln_stress)
target_link_libraries(kiln_stress PRIVATE kiln::runtime kiln_internals ${KILN_FMT})
