cmake_minimum_required(VERSION 3.18)
project(squares LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
include(GNUInstallDirs)

add_library(squares src/sum.cu src/square.cu)
target_include_directories(squares PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(squares PRIVATE CUDA::cudart_static stdc++) # C users get no stdc++ unasked
set_target_properties(squares PROPERTIES
  CUDA_SEPARABLE_COMPILATION ON  # sum.cu calls a device function in square.cu
  CUDA_RESOLVE_DEVICE_SYMBOLS ON # so that users of the static library need no nvcc
  POSITION_INDEPENDENT_CODE ON)  # so that they can put it into a shared library

install(TARGETS squares EXPORT targets)
install(FILES include/squares.h TYPE INCLUDE)
install(EXPORT targets NAMESPACE squares:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/squares)
install(FILES squares-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/squares)
