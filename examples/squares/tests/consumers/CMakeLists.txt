cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)
find_package(squares REQUIRED)

add_executable(app main.c)
target_link_libraries(app PRIVATE squares::squares)
