# The .cu files, compiled as C++ against host/common/launch.cuh.
get_target_property(cuda_sources fastmargin_options cuda_sources)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)

add_executable(back_ends_agree back_ends_agree.cpp)
target_include_directories(back_ends_agree BEFORE PRIVATE host)
fastmargin_add_kernels(back_ends_agree ON)
add_test(NAME back_ends_agree COMMAND back_ends_agree)

set(common ${PROJECT_SOURCE_DIR}/kernels/common)
add_executable(thread_pool thread_pool.cpp ${common}/thread_pool.cpp ${common}/platform.cpp)
target_link_libraries(thread_pool PRIVATE fastmargin_options)
add_test(NAME thread_pool COMMAND thread_pool)
set_tests_properties(thread_pool PROPERTIES TIMEOUT 120)  # a lost wake-up hangs

enable_language(C)
find_package(Threads REQUIRED)
add_executable(c_interface c_interface.c)
set_target_properties(c_interface PROPERTIES
  C_STANDARD 99 C_EXTENSIONS OFF COMPILE_WARNING_AS_ERROR ON)
target_compile_options(c_interface PRIVATE -Wall -Wextra -Wshadow -Wpedantic -Wstrict-prototypes)
target_compile_definitions(c_interface PRIVATE FASTMARGIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(c_interface PRIVATE fastmargin::fastmargin Threads::Threads m)
add_test(NAME c_interface COMMAND c_interface)

add_executable(no_exception_crosses no_exception_crosses.cpp)
target_link_libraries(no_exception_crosses PRIVATE fastmargin::fastmargin)
add_test(NAME no_exception_crosses COMMAND no_exception_crosses)

add_test(NAME c_package
  COMMAND ${PROJECT_SOURCE_DIR}/tests/install/c_library.sh ${PROJECT_BINARY_DIR})
set_tests_properties(c_package PROPERTIES ENVIRONMENT "CFLAGS=${CMAKE_C_FLAGS}")
