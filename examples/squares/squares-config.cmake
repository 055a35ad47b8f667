# The static library leaves the CUDA runtime to its user's link.
include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit)
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
