set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Each layer in src/CMakeLists.txt names its own level of optimization.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
set(kiln_kernel_optimization $<$<CONFIG:Release>:-O3>)

# Contraction is off so that a fused multiply-add happens only where a kernel asks for one.
add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare $<$<BOOL:${KILN_WERROR}>:-Werror>
  -ffp-contract=off -fno-math-errno -fno-semantic-interposition -fvisibility-inlines-hidden
  -ffunction-sections -fdata-sections -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# GCC takes a source that is compiled with its folder for a header.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
# A unique symbol could not be made private to a bundle.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
# Clang 19 finds a deprecated call inside libstdc++ 12's stable_sort. GCC still checks our own calls.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>)
add_link_options(-Wl,--gc-sections)

# Has the target compile each folder's sources as one unit. Most of a small file's time goes to the
# headers and templates that its neighbors share, so the files of a folder must not reuse a private
# name. A source with options of its own is still compiled alone.
function(kiln_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KILN_BY_FOLDER} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    # A source that Highway compiles for each instruction set includes itself, so it stands alone.
    file(STRINGS ${source} repeated REGEX "hwy/foreach_target.h")
    if(repeated)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# The runtime compiles fmt in, with no locales, so that it links statically and stays small.
set(kiln_private_fmt FMT_HEADER_ONLY FMT_USE_LOCALE=0 "FMT_STATIC_THOUSANDS_SEPARATOR=','")

find_program(KILN_CCACHE ccache)
if(KILN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # In depend mode, a miss does not run the preprocessor a second time.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_DEPEND=1 ${KILN_CCACHE})
endif()
