# Finds what Kiln builds with. Everything that is missing is named in one message.

set(kiln_missing "")

macro(kiln_need_header header debian_package)
  string(MAKE_C_IDENTIFIER "KILN_HEADER_${header}" kiln_found)
  find_path(${kiln_found} ${header})
  if(${kiln_found})
    include_directories(SYSTEM ${${kiln_found}})
  else()
    list(APPEND kiln_missing ${debian_package})
  endif()
endmacro()

macro(kiln_need_package package debian_package)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND kiln_missing ${debian_package})
  endif()
endmacro()

find_package(Threads REQUIRED)
kiln_need_package(fmt libfmt-dev)
kiln_need_package(yaml-cpp libyaml-cpp-dev)
kiln_need_header(hwy/highway.h libhwy-dev)
kiln_need_header(CL/cl.h opencl-c-headers)
kiln_need_header(CLI/CLI.hpp libcli11-dev)
kiln_need_header(flatbuffers/flatbuffers.h libflatbuffers-dev)
kiln_need_header(nlohmann/json.hpp nlohmann-json3-dev)
kiln_need_header(protozero/pbf_reader.hpp libprotozero-dev)
kiln_need_header(stb/stb_image.h libstb-dev)
kiln_need_header(xxhash.h libxxhash-dev)
find_library(KILN_XXHASH xxhash)
kiln_need_header(re2/re2.h libre2-dev)

# The shared library: Debian's static RE2 is not position-independent, as a Python module must be.
find_library(KILN_RE2 re2)

kiln_need_header(libexif/exif-data.h libexif-dev)
find_library(KILN_EXIF exif)

find_program(KILN_FLATC flatc)
if(NOT KILN_FLATC)
  list(APPEND kiln_missing flatbuffers-compiler)
endif()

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
