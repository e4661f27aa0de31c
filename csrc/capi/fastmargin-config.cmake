include("${CMAKE_CURRENT_LIST_DIR}/fastmargin-targets.cmake")
