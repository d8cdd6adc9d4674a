# For -DCMAKE_PROJECT_INCLUDE=<this file>: once a project has made all its targets, it replaces TopK and Sort in
# each one that compiles NiuTensor's. See docs/niutensor.md.
include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.25)

find_package(kbest REQUIRED COMPONENTS c PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH)
cmake_language(DEFER CALL
  _kbest_inject kbest_replace_niutensor_selection NiuTensor core/sort/TopK.cpp "TopK and Sort")
