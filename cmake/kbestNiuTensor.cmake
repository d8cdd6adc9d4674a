# Puts kbest's TopK and Sort into a program that compiles NiuTensor. See docs/niutensor.md.
# It needs the target kbest::c, whose property KBEST_NIUTENSOR_ADAPTER names the adapter's source file.
if(CMAKE_VERSION VERSION_LESS 3.21)
  function(kbest_replace_niutensor_selection)
    message(FATAL_ERROR "kbest_replace_niutensor_selection needs CMake 3.21 or newer, not ${CMAKE_VERSION}")
  endfunction()
  return()
endif()
cmake_policy(VERSION 3.21...3.25)

# Sets `result` to the `tensor` folder of the NiuTensor whose TopK `target` compiles, or to nothing.
function(_kbest_find_niutensor target result)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(base TARGET ${target} PROPERTY SOURCE_DIR)
  set(${result} "" PARENT_SCOPE)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${base}" NORMALIZE)
    if(source MATCHES "^(.*)/core/sort/TopK\\.cpp$")
      set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(_kbest_drop_stock_selection target tensor)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(base TARGET ${target} PROPERTY SOURCE_DIR)
  set(kept "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${base}" NORMALIZE OUTPUT_VARIABLE path)
    string(REPLACE "${tensor}/core/sort/" "<sort>" path "${path}")
    # FindCUDA lists each .cu file a second time, as the object that it generates.
    if(NOT path MATCHES "^<sort>(TopK|Sort)\\.(cpp|cu)$|sort[/>][^/]*_generated_(TopK|Sort)\\.cu\\.o(bj)?$")
      list(APPEND kept "${source}")
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES "${kept}")
endfunction()

# kbest_replace_niutensor_selection(<target>)
# <target> is the executable or library that compiles NiuTensor's tensor/core/sort, with all its sources added.
function(kbest_replace_niutensor_selection target)
  get_property(is_done TARGET ${target} PROPERTY KBEST_NIUTENSOR_DIR SET)
  if(is_done)
    return()
  endif()
  _kbest_find_niutensor(${target} tensor)
  if(NOT tensor)
    message(FATAL_ERROR "kbest: ${target} does not compile NiuTensor's core/sort/TopK.cpp, so there is nothing to "
      "replace. Name the target that does, after its sources have been added.")
  endif()
  _kbest_drop_stock_selection(${target} "${tensor}")

  # Only the adapter gets include folders, so that the flags of the program's own files stay as they were.
  get_property(adapter TARGET kbest::c PROPERTY KBEST_NIUTENSOR_ADAPTER)
  get_property(headers TARGET kbest::c PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  set_property(TARGET ${target} PROPERTY KBEST_NIUTENSOR_DIR "${tensor}")
  set_property(TARGET ${target} APPEND PROPERTY SOURCES "${adapter}")
  set_source_files_properties("${adapter}" TARGET_DIRECTORY ${target} PROPERTIES
    INCLUDE_DIRECTORIES "$<TARGET_PROPERTY:KBEST_NIUTENSOR_DIR>;${headers}" SKIP_UNITY_BUILD_INCLUSION ON)

  # An imported kbest::c may be out of sight in the target's folder. This target is seen everywhere.
  if(NOT TARGET kbest_niutensor_link)
    add_library(kbest_niutensor_link INTERFACE)
    target_link_libraries(kbest_niutensor_link INTERFACE $<LINK_ONLY:kbest::c>)
  endif()
  # Properties, since target_link_libraries must be called as the program calls it: with keywords or without.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES kbest_niutensor_link)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES kbest_niutensor_link)

  # A library loses to a stock NiuTensor that is linked before it, without a word from the linker. An object
  # file never does, so whatever links the library gets the adapter's.
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(type MATCHES "^(STATIC|SHARED)_LIBRARY$")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
      "$<BUILD_INTERFACE:$<FILTER:$<TARGET_OBJECTS:${target}>,INCLUDE,/niutensor_adapter\\.[^/]*$>>")
  endif()
endfunction()
