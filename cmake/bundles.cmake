# `kiln bundle` takes its code from the archives in lib/kiln/TARGET, beside the command's folder.

set(kiln_runtimes ${PROJECT_BINARY_DIR}/lib/kiln)
set(kiln_host_runtime ${kiln_runtimes}/${CMAKE_SYSTEM_PROCESSOR})
set_target_properties(kiln_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${kiln_host_runtime})

if(KILN_AARCH64_COMPILER)
  include(ExternalProject)
  ExternalProject_Add(
    kiln_aarch64_runtime
    SOURCE_DIR ${PROJECT_SOURCE_DIR}/cmake/aarch64
    BINARY_DIR ${PROJECT_BINARY_DIR}/aarch64
    CMAKE_ARGS -DCMAKE_CXX_COMPILER=${KILN_AARCH64_COMPILER} -DKILN_HOST_BUILD=${PROJECT_BINARY_DIR}
    DEPENDS kiln_schema
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
endif()

function(kiln_install_bundle_runtimes folder component)
  install(DIRECTORY ${kiln_runtimes} DESTINATION ${folder} COMPONENT ${component})
endfunction()
