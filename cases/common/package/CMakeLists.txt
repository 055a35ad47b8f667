cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_STANDARD 14) # enough here, and quicker to compile than the default
project(kernels LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(objects OBJECT ../add.cu ../five.cu ../entry.cpp)
set_target_properties(objects PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

# One library twice. Only `resolved` holds a device-link object.
foreach(name resolved unresolved)
  add_library(${name} STATIC $<TARGET_OBJECTS:objects>)
  set_target_properties(${name} PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
  target_link_libraries(${name} PRIVATE CUDA::cudart_static)
endforeach()
set_target_properties(resolved PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)

install(TARGETS resolved unresolved EXPORT targets)
install(EXPORT targets NAMESPACE kernels:: DESTINATION lib/cmake/kernels)
install(FILES kernels-config.cmake DESTINATION lib/cmake/kernels)
