include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# What `cmake --install` gives: the command, and the libraries for `find_package(kiln)`.

set(kiln_config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
set_target_properties(kiln_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(kiln_compiler PROPERTIES EXPORT_NAME compiler)
set_target_properties(kiln_plugin PROPERTIES EXPORT_NAME plugin)
target_compile_features(kiln_runtime INTERFACE cxx_std_20)

install(TARGETS kiln_command)
install(PROGRAMS tools/model-compiler tools/model-profiler TYPE BIN)
kiln_install_bundle_runtimes(lib Unspecified)
if(TARGET kiln_provider)
  install(TARGETS kiln_provider DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(TARGETS kiln_runtime kiln_c kiln_compiler kiln_plugin EXPORT kiln_targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/kiln TYPE INCLUDE)
install(EXPORT kiln_targets FILE kiln-targets.cmake NAMESPACE kiln::
        DESTINATION ${kiln_config_folder})
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/kiln-config.cmake ${PROJECT_BINARY_DIR}/kiln-config-version.cmake
        DESTINATION ${kiln_config_folder})
