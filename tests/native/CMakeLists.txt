# The .cu files, compiled as C++ against host/common/launch.cuh.
get_target_property(cuda_sources fastmargin_options cuda_sources)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)

add_executable(back_ends_agree back_ends_agree.cpp)
target_include_directories(back_ends_agree BEFORE PRIVATE host)
fastmargin_add_kernels(back_ends_agree ON)
add_test(NAME back_ends_agree COMMAND back_ends_agree)
