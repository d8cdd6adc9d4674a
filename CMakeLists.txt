cmake_minimum_required(VERSION 3.25)
project(kbest VERSION 0.1.0 DESCRIPTION "Exact top-k for translation decoders" LANGUAGES CXX)

include(cmake/Options.cmake)
include(cmake/Layer.cmake)

# Each layer sees only the headers of those below it, so an upward include fails to compile.
add_library(kbest)
add_library(kbest::kbest ALIAS kbest)
add_subdirectory(device)
add_subdirectory(tensor)
add_subdirectory(source)

if(KBEST_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
add_subdirectory(sample)
if(KBEST_BUILD_BENCH)
  add_subdirectory(bench)
endif()
