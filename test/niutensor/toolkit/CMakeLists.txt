# A toolkit that knows nothing of kbest, with the habits of NiuTensor's: old policies, globs, C++11 by a flag,
# FindCUDA, and target_link_libraries without keywords.
cmake_minimum_required(VERSION 3.6)
project(toolkit CXX)

add_definitions(-std=c++11 -pedantic-errors -Wall -Wextra -Werror)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}>")
file(GLOB_RECURSE host_files *.cpp)
file(GLOB_RECURSE gpu_files *.cu)
if(USE_CUDA)
  find_package(CUDA REQUIRED)
  cuda_add_executable(toolkit ${host_files} ${gpu_files})
else()
  add_executable(toolkit ${host_files})
endif()
target_link_libraries(toolkit -lpthread)
