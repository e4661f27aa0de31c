# The .cu files, compiled as C++ against host/common/launch.cuh.
get_target_property(cuda_sources fastmargin_options cuda_sources)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)

add_library(kernels_on_host STATIC)
target_include_directories(kernels_on_host BEFORE PUBLIC host)
fastmargin_add_kernels(kernels_on_host ON)

# The C interface is compiled in, so that its FM_CUDA arrays reach those.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp ${PROJECT_SOURCE_DIR}/csrc/capi/*.cpp)
add_executable(fuzz_ops ${fuzz_sources})
target_include_directories(fuzz_ops PRIVATE ${PROJECT_SOURCE_DIR}/csrc ${PROJECT_SOURCE_DIR}/csrc/capi)
target_compile_definitions(fuzz_ops PRIVATE
  FASTMARGIN_WITH_CUDA FASTMARGIN_VERSION="${PROJECT_VERSION}")
add_executable(suppress suppress.cpp)
foreach(name fuzz_ops suppress)
  target_link_libraries(${name} PRIVATE kernels_on_host fastmargin_options)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

set(common ${PROJECT_SOURCE_DIR}/kernels/common)
add_executable(thread_pool thread_pool.cpp ${common}/thread_pool.cpp ${common}/platform.cpp)
target_link_libraries(thread_pool PRIVATE fastmargin_options)
add_test(NAME thread_pool COMMAND thread_pool)
set_tests_properties(thread_pool PROPERTIES TIMEOUT 120)  # a lost wake-up hangs

enable_language(C)
find_package(Threads REQUIRED)
file(GLOB c_tests CONFIGURE_DEPENDS c_*.c)
foreach(source IN LISTS c_tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF COMPILE_WARNING_AS_ERROR ON)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wshadow -Wpedantic -Wstrict-prototypes)
  target_compile_definitions(${name} PRIVATE FASTMARGIN_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE fastmargin::fastmargin Threads::Threads m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_executable(no_exception_crosses no_exception_crosses.cpp)
target_link_libraries(no_exception_crosses PRIVATE fastmargin::fastmargin)
add_test(NAME no_exception_crosses COMMAND no_exception_crosses)

add_test(NAME c_package
  COMMAND ${PROJECT_SOURCE_DIR}/tests/install/c_library.sh ${PROJECT_BINARY_DIR})
set_tests_properties(c_package PROPERTIES ENVIRONMENT "CFLAGS=${CMAKE_C_FLAGS}")
