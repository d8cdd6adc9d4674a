# Wraps the stand-in toolkit, and links libraries of it with a stock copy in every order.
cmake_minimum_required(VERSION 3.25)
project(wrapper CXX)

add_subdirectory(../toolkit wrapped)
find_package(kbest 0.1 REQUIRED COMPONENTS c)
kbest_replace_niutensor_selection(toolkit)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}>")
set(sources ../toolkit/tensor/core/sort/Sort.cpp ../toolkit/tensor/core/sort/TopK.cpp)
add_library(main OBJECT ../toolkit/main.cpp)

function(add_program)
  list(JOIN ARGV + name)
  add_executable(with_${name})
  target_link_libraries(with_${name} PRIVATE main ${ARGV})
endfunction()

foreach(type STATIC SHARED)
  add_library(stock_${type} ${type} ${sources})
  add_library(ours_${type} ${type} ${sources})
  kbest_replace_niutensor_selection(ours_${type})
endforeach()
foreach(stock stock_STATIC stock_SHARED)
  add_program(${stock})
  foreach(ours ours_STATIC ours_SHARED)
    add_program(${stock} ${ours})
    add_program(${ours} ${stock})
  endforeach()
endforeach()

# The same when the library is only another's private dependency.
file(WRITE "${CMAKE_BINARY_DIR}/between.cpp" "")
add_library(between STATIC "${CMAKE_BINARY_DIR}/between.cpp")
target_link_libraries(between PRIVATE ours_STATIC)
add_program(stock_STATIC between)

if(REPLACE_IN)
  kbest_replace_niutensor_selection(${REPLACE_IN})
endif()
