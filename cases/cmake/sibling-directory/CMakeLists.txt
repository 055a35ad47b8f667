cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_STANDARD 14) # enough here, and quicker to compile than the default
project(sibling LANGUAGES CXX CUDA)

option(SEPARABLE "Compile relocatable device code" ON)
option(LINK_FX "Tell CMake that the kernel uses fx" ON)

set(CMAKE_CUDA_SEPARABLE_COMPILATION ${SEPARABLE})
add_subdirectory(fx)
add_subdirectory(kernel)
