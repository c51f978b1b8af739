find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(module_folder ${CMAKE_CURRENT_BINARY_DIR}/tensorkiln)

# The stable ABI applies only to a wheel that asks for it, as `make wheels` does.
file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cc)
nanobind_add_module(kiln_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN tensorkiln
                    ${bindings})
kiln_compile_by_folder(kiln_python)
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _core
                                             LIBRARY_OUTPUT_DIRECTORY ${module_folder})
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_python PRIVATE kiln::compiler Python::NumPy)
# Kiln's symbols stay out of a process that it shares with other engines.
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL)

# With these links, the module can be imported from the build tree.
file(GLOB sources CONFIGURE_DEPENDS tensorkiln/*)
list(FILTER sources EXCLUDE REGEX "__pycache__$")
file(MAKE_DIRECTORY ${module_folder})
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${module_folder}/${name} SYMBOLIC)
endforeach()
if(TARGET kiln_provider)
  add_dependencies(kiln_python kiln_provider)
  set(provider libonnxruntime_providers_kiln.so)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/${provider} ${module_folder}/${provider} SYMBOLIC)
endif()

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
endif()
