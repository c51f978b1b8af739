file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(sources)
  add_executable(kiln_kernel_benchmarks EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(kiln_kernel_benchmarks
                        PRIVATE kiln::runtime kiln_internals benchmark::benchmark_main)
endif()
