cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(KBEST_URL)
  include(FetchContent)
  FetchContent_Declare(kbest GIT_REPOSITORY "${KBEST_URL}" GIT_TAG "${KBEST_TAG}")
  FetchContent_MakeAvailable(kbest)
else()
  find_package(kbest 0.1 REQUIRED)
endif()

add_executable(consumer ../../../sample/example.cpp)
target_link_libraries(consumer PRIVATE kbest::kbest)
# The generator expression keeps multi-config generators from adding a folder.
set_target_properties(consumer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
