cmake_minimum_required(VERSION 3.25)
project(foreground LANGUAGES C)

find_package(fastmargin 0.1 REQUIRED)
add_executable(foreground foreground.c)
target_link_libraries(foreground PRIVATE fastmargin::fastmargin)
