# A stand-in for NiuTrans.NMT, which knows nothing of kbest. Like that toolkit, it compiles its NiuTensor itself.
cmake_minimum_required(VERSION 3.6)
project(translator CXX)

add_definitions(-std=c++11 -pedantic-errors -Wall -Wextra -Werror)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}>")
file(GLOB_RECURSE files *.cpp ../toolkit/tensor/*.cpp)
add_executable(translator ${files})
target_link_libraries(translator -lpthread)
