# The wheel holds the extension, the command, and the shared libraries that a base system lacks.

# The command is installed as it is, not behind a script, so that it starts without Python.
# These are the ways from its folder to the package's, in each of pip's schemes.
set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(kiln_command_rpath lib/${python}/site-packages lib64/${python}/site-packages
                       lib/${python}/dist-packages .)
list(TRANSFORM kiln_command_rpath REPLACE "^(.+)$" "$ORIGIN/../\\1/tensorkiln/lib")
set_target_properties(kiln_command PROPERTIES INSTALL_RPATH "${kiln_command_rpath}")
set_target_properties(kiln_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
# An RPATH, unlike a RUNPATH, adds to the interpreter's own. Conda's then leads to its newer
# libstdc++, which a PyTorch that is imported later needs.
target_link_options(kiln_python PRIVATE LINKER:--disable-new-dtags)

install(TARGETS kiln_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/tools/model-compiler ${PROJECT_SOURCE_DIR}/tools/model-profiler
        DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
kiln_install_bundle_runtimes(${SKBUILD_DATA_DIR}/lib wheel)
if(TARGET kiln_provider)
  set_target_properties(kiln_provider PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS kiln_provider DESTINATION tensorkiln COMPONENT wheel)
endif()
install(TARGETS kiln_python DESTINATION tensorkiln COMPONENT wheel)
install(FILES ${PROJECT_SOURCE_DIR}/include/kiln/plugin.h
              ${PROJECT_SOURCE_DIR}/include/kiln/plugin_wrapper.h
        DESTINATION tensorkiln/include/kiln COMPONENT wheel)

# Each library is stored under the name that the loader asks for, as a wheel cannot hold links.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES
       EXECUTABLES $<TARGET_FILE:kiln_command>
       MODULES $<TARGET_FILE:kiln_python>
       RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  set(bundle ${CMAKE_INSTALL_PREFIX}/tensorkiln/lib)
  file(MAKE_DIRECTORY ${bundle})
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${bundle}/${name})
  endforeach()
]] COMPONENT wheel)

# The licenses of the libraries that a portable wheel links statically.
if(KILN_LICENSES)
  install(DIRECTORY ${KILN_LICENSES}/ DESTINATION tensorkiln/licenses COMPONENT wheel)
endif()
