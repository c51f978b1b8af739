# Defines kiln::runtime and kiln::compiler. They are static, so their users link what they use.

include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake)
