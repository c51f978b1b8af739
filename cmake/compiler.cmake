# Enables C++, or says what to install. Without a compiler there is no looking for the rest.

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # So that the next run looks again.
  file(STRINGS ${PROJECT_SOURCE_DIR}/requirements/debian.txt kiln_packages)
  list(JOIN kiln_packages " " kiln_packages)
  message(FATAL_ERROR "No working C++ compiler was found. On Debian, run:\n"
                      "  sudo apt-get install ${kiln_packages}")
endif()
enable_language(CXX)
