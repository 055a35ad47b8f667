cmake_minimum_required(VERSION 3.18)
project(sibling LANGUAGES CXX CUDA)

option(SEPARABLE "Compile relocatable device code" ON)
option(LINK_FX "Tell CMake that the kernel uses fx" ON)

set(CMAKE_CUDA_SEPARABLE_COMPILATION ${SEPARABLE})
add_subdirectory(fx)
add_subdirectory(kernel)
