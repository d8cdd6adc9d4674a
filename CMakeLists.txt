cmake_minimum_required(VERSION 3.25)
project(kbest VERSION 0.3.0 DESCRIPTION "Exact top-k for translation decoders" LANGUAGES CXX)

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Checks.cmake)
include(cmake/Layer.cmake)

add_library(kbest)
add_library(kbest::kbest ALIAS kbest)
target_compile_features(kbest PUBLIC cxx_std_20)
# Before 1.0, a minor version may change the ABI.
set_target_properties(kbest PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Each layer sees only the headers of those below it, so an upward include fails to compile.
add_subdirectory(device)
add_subdirectory(tensor)
add_subdirectory(source)
add_subdirectory(bindings/c)
add_subdirectory(bindings/niutensor)

include(cmake/SharedLibraries.cmake)
include(cmake/kbestNiuTensor.cmake)

if(KBEST_BUILD_TESTS)
  enable_testing()
endif()
# Without CLI11 the Python package still builds, and its command says what is missing.
if(CLI11_FOUND AND (KBEST_BUILD_SAMPLES OR KBEST_BUILD_PYTHON))
  add_subdirectory(command)
endif()
if(KBEST_BUILD_SAMPLES)
  add_subdirectory(sample)
endif()
if(KBEST_BUILD_TESTS)
  add_subdirectory(test)
endif()
if(KBEST_BUILD_PYTHON)
  add_subdirectory(bindings/python python)
endif()
if(KBEST_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(KBEST_INSTALL)
  include(cmake/Install.cmake)
endif()
