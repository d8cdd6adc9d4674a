# For -DCMAKE_PROJECT_INCLUDE=<this file>: once a project has made all its targets, it replaces the search and
# the Translator in each one that compiles NiuTrans.NMT's. See docs/niutensor.md.
include_guard(GLOBAL)
cmake_policy(VERSION 3.21...3.25)

find_package(kbest REQUIRED COMPONENTS c PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH)
cmake_language(DEFER CALL _kbest_inject
  kbest_replace_niutrans_translator NiuTrans.NMT translate/Searcher.cpp "search, layers, TopK and Sort")
