cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C CXX) # no CUDA; CXX lets CMake link the C++ runtime for C too
find_package(kernels REQUIRED)

set(LIBRARY resolved CACHE STRING "The library of the package to link")

add_executable(from_cxx ../../common/main.cpp)
target_link_libraries(from_cxx PRIVATE kernels::${LIBRARY})

add_executable(from_c ../../common/call_entry.c)
target_link_libraries(from_c PRIVATE kernels::${LIBRARY})
