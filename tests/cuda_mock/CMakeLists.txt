# The mocks need NVIDIA's headers, and nothing else of the toolkit.
find_path(KILN_CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
          PATH_SUFFIXES include)
if(NOT KILN_CUDA_HEADERS)
  message(STATUS "No CUDA toolkit: skipping the mock driver and the check of Kiln's declarations")
  return()
endif()

add_library(kiln_cuda_mock SHARED declarations.cc driver.cc)
target_include_directories(kiln_cuda_mock SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
target_include_directories(kiln_cuda_mock PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(kiln_cuda_mock PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# It lies where pip would put it, if this folder were site-packages.
add_library(kiln_nvrtc_mock SHARED nvrtc.cc)
target_include_directories(kiln_nvrtc_mock SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
set_target_properties(kiln_nvrtc_mock PROPERTIES OUTPUT_NAME nvrtc SOVERSION 10
                                                 LIBRARY_OUTPUT_DIRECTORY nvidia/cuda_nvrtc/lib)
