cmake_minimum_required(VERSION 3.25)
project(translating LANGUAGES CXX)

find_package(kbest 0.3 REQUIRED COMPONENTS translate)
add_executable(translating ../../../sample/translate_tokens.cpp)
target_link_libraries(translating PRIVATE kbest::translate)
# The generator expression keeps multi-config generators from adding a folder.
set_target_properties(translating PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
