# Finds the libraries that this configuration needs, and reports all the missing ones at once.
set(kbest_missing_libraries "")
set(kbest_missing_packages "")

# kbest_need(<apt packages> <find_package arguments>...)
macro(kbest_need apt_packages name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    set(kbest_wanted ${name})
    if("${ARGN}" MATCHES "^[0-9.]+")
      string(APPEND kbest_wanted " ${CMAKE_MATCH_0} or newer")
    endif()
    if(${name}_CONSIDERED_VERSIONS)
      list(GET ${name}_CONSIDERED_VERSIONS 0 kbest_seen)
      string(APPEND kbest_wanted " (found ${kbest_seen})")
    endif()
    list(APPEND kbest_missing_libraries "${kbest_wanted}")
    list(APPEND kbest_missing_packages ${apt_packages})
  endif()
endmacro()

find_package(Threads REQUIRED)
kbest_need(libomp-dev OpenMP COMPONENTS CXX)
kbest_need(libhwy-dev hwy 1.0.3 CONFIG)
kbest_need(libspdlog-dev spdlog 1.9 CONFIG)
if(KBEST_BUILD_SAMPLES)
  kbest_need(libcli11-dev CLI11 2.1 CONFIG)
endif()
if(KBEST_BUILD_TESTS)
  kbest_need("libgtest-dev;libgmock-dev" GTest 1.11 CONFIG)
  if(GTest_FOUND AND NOT TARGET GTest::gmock)
    list(APPEND kbest_missing_libraries GoogleMock)
    list(APPEND kbest_missing_packages libgmock-dev)
  endif()
  # kbest opens a CBLAS library on first use, so only running the tests needs one.
  find_library(kbest_cblas NO_CACHE NAMES
    libopenblas.so.0 libmkl_rt.so.3 libmkl_rt.so.2 libflexiblas.so.3 libblis.so.4 libcblas.so.3 libblas.so.3)
  if(NOT kbest_cblas AND NOT DEFINED ENV{KBEST_CBLAS})
    list(APPEND kbest_missing_libraries "a CBLAS library for the tests")
    list(APPEND kbest_missing_packages libopenblas0)
  endif()
endif()

# The scripts install what this file lists.
list(JOIN kbest_missing_packages " " kbest_missing_packages)
file(WRITE "${PROJECT_BINARY_DIR}/missing-packages.txt" "${kbest_missing_packages}")
if(kbest_missing_libraries)
  list(JOIN kbest_missing_libraries ", " kbest_missing_libraries)
  message(FATAL_ERROR
    "kbest needs ${kbest_missing_libraries}. On Debian 12, Ubuntu 24.04 and later:\n"
    "  sudo apt-get install ${kbest_missing_packages}\n"
    "For a copy installed elsewhere, add its prefix to CMAKE_PREFIX_PATH. See docs/install.md.")
endif()
