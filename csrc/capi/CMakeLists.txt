include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fastmargin SHARED ${sources})
add_library(fastmargin::fastmargin ALIAS fastmargin)
target_sources(fastmargin PUBLIC FILE_SET HEADERS FILES fastmargin.h)
target_compile_definitions(fastmargin PRIVATE FASTMARGIN_VERSION="${PROJECT_VERSION}")
fastmargin_add_kernels(fastmargin ${with_cuda})

# A minor release may change the interface, so the soname and the version file both count it.
set_target_properties(fastmargin PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  DEFINE_SYMBOL FASTMARGIN_BUILDING_LIBRARY)
write_basic_package_version_file(fastmargin-config-version.cmake COMPATIBILITY SameMinorVersion)

if(LINUX)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # nodelete: dlclose must not unmap the code in which the pool's threads sleep.
  target_link_options(fastmargin PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(fastmargin PROPERTIES LINK_DEPENDS ${exports})
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fastmargin)
install(TARGETS fastmargin EXPORT fastmargin FILE_SET HEADERS
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT fastmargin NAMESPACE fastmargin:: FILE fastmargin-targets.cmake
  DESTINATION ${package_dir})
install(FILES fastmargin-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/fastmargin-config-version.cmake
  DESTINATION ${package_dir})
