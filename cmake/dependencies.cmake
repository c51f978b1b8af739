# Finds what Kiln builds with. Everything that is missing is named in one message.
#
# A machine may have a dependency in several places, such as /usr and a conda environment. So each
# library is taken from the prefix where its header was found. And since putting a whole prefix on
# the include path would shadow the headers of another, the compiler sees only links to the headers
# that were chosen.

set(kiln_missing "")
set(kiln_header_links ${PROJECT_BINARY_DIR}/dependencies)
file(MAKE_DIRECTORY ${kiln_header_links})
include_directories(SYSTEM ${kiln_header_links})

# Sets KILN_<name> to the LIBRARY, or to the PROGRAM, that lies beside the header. COMPANIONS are
# files and folders that the header may include.
function(kiln_need name header debian_package)
  cmake_parse_arguments(need "" "LIBRARY;PROGRAM" "COMPANIONS" ${ARGN})
  find_path(KILN_${name}_INCLUDE ${header} PATHS $ENV{CONDA_PREFIX}/include
            NO_SYSTEM_ENVIRONMENT_PATH)
  set(folder ${KILN_${name}_INCLUDE})
  cmake_path(GET folder PARENT_PATH prefix)
  if(folder AND need_LIBRARY)
    find_library(KILN_${name} ${need_LIBRARY} PATHS ${prefix}
                 PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE} lib64 lib NO_DEFAULT_PATH)
  elseif(folder AND need_PROGRAM)
    find_program(KILN_${name} ${need_PROGRAM} PATHS ${prefix}/bin NO_DEFAULT_PATH)
  endif()
  if(NOT folder OR ((need_LIBRARY OR need_PROGRAM) AND NOT KILN_${name}))
    set(kiln_missing ${kiln_missing} ${debian_package} PARENT_SCOPE)
    return()
  endif()
  string(REGEX REPLACE "/.*" "" top ${header})
  foreach(entry IN LISTS top need_COMPANIONS)
    if(EXISTS ${folder}/${entry})
      file(CREATE_LINK ${folder}/${entry} ${kiln_header_links}/${entry} SYMBOLIC)
    endif()
  endforeach()
endfunction()

macro(kiln_need_package package debian_package)
  find_package(${package} CONFIG QUIET NO_SYSTEM_ENVIRONMENT_PATH)
  if(NOT ${package}_FOUND)
    list(APPEND kiln_missing ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
kiln_need(CLI11 CLI/CLI.hpp libcli11-dev)
kiln_need(EXIF libexif/exif-data.h libexif-dev LIBRARY exif)
kiln_need(FLATC flatbuffers/flatbuffers.h "libflatbuffers-dev;flatbuffers-compiler" PROGRAM flatc)
kiln_need(FMT fmt/format.h libfmt-dev LIBRARY fmt)
kiln_need(HIGHWAY hwy/highway.h libhwy-dev)
kiln_need(JSON nlohmann/json.hpp nlohmann-json3-dev)
kiln_need(OPENCL CL/cl.h opencl-c-headers)
kiln_need(PROTOZERO protozero/pbf_reader.hpp libprotozero-dev)
kiln_need(RE2 re2/re2.h libre2-dev LIBRARY re2 COMPANIONS absl)
kiln_need(STB stb/stb_image.h libstb-dev)
kiln_need(XXHASH xxhash.h libxxhash-dev)
kiln_need(YAML yaml-cpp/yaml.h libyaml-cpp-dev LIBRARY yaml-cpp)

# The provider for ONNX Runtime is built only if its headers are found.
find_path(KILN_ONNXRUNTIME_INCLUDE onnxruntime_ep_c_api.h
          PATHS ${PROJECT_BINARY_DIR}/onnxruntime/include $ENV{CONDA_PREFIX}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_SYSTEM_ENVIRONMENT_PATH)

if(KILN_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    list(APPEND kiln_missing python3-dev)
  endif()
endif()

if(KILN_TESTS)
  kiln_need_package(GTest libgmock-dev)
  kiln_need_package(benchmark libbenchmark-dev)
endif()

if(kiln_missing)
  list(JOIN kiln_missing " " kiln_missing)
  message(FATAL_ERROR "Build dependencies are missing. On Debian, run:\n"
                      "  sudo apt-get install ${kiln_missing}")
endif()
