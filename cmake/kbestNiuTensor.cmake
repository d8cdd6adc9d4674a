# Puts kbest into a program that compiles NiuTensor or NiuTrans.NMT. See docs/niutensor.md.
# It needs the target kbest::c, whose property KBEST_ADAPTER_DIR names the folder of the adapters' sources.
if(CMAKE_VERSION VERSION_LESS 3.21)
  macro(_kbest_refuse_old_cmake)
    message(FATAL_ERROR "kbest's adapters need CMake 3.21 or newer, not ${CMAKE_VERSION}")
  endmacro()
  function(kbest_replace_niutensor_selection)
    _kbest_refuse_old_cmake()
  endfunction()
  function(kbest_replace_niutrans_search)
    _kbest_refuse_old_cmake()
  endfunction()
  function(kbest_replace_niutrans_translator)
    _kbest_refuse_old_cmake()
  endfunction()
  return()
endif()
cmake_policy(VERSION 3.21...3.25)

# Sets `result` to the folder below which `target` compiles `file`, or to nothing.
function(_kbest_find_folder target file result)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(base TARGET ${target} PROPERTY SOURCE_DIR)
  string(REPLACE "." "\\." pattern "${file}")
  set(${result} "" PARENT_SCOPE)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${base}" NORMALIZE)
    if(source MATCHES "^(.*)/${pattern}$")
      set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Keeps that folder in the target's `property`.
function(_kbest_require_folder target owner file property)
  _kbest_find_folder(${target} ${file} folder)
  if(NOT folder)
    message(FATAL_ERROR "kbest: ${target} does not compile ${owner}'s ${file}, so there is nothing to "
      "replace. Name the target that does, after its sources have been added.")
  endif()
  set_property(TARGET ${target} PROPERTY ${property} "${folder}")
endfunction()

# Drops the sources that match `pattern` once `folder` in their paths has become "<here>".
function(_kbest_drop_sources target folder pattern)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_property(base TARGET ${target} PROPERTY SOURCE_DIR)
  set(kept "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${base}" NORMALIZE OUTPUT_VARIABLE path)
    string(REPLACE "${folder}/" "<here>" path "${path}")
    if(NOT path MATCHES "${pattern}")
      list(APPEND kept "${source}")
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES "${kept}")
endfunction()

# Adds <name>.cpp. The other arguments name the target's properties that hold its include folders.
function(_kbest_add_adapter target name)
  # Only the adapter gets include folders, so that the flags of the program's own files stay as they were.
  get_property(folder TARGET kbest::c PROPERTY KBEST_ADAPTER_DIR)
  get_property(headers TARGET kbest::c PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_PROPERTY:\\0>" OUTPUT_VARIABLE own_headers)
  set_property(TARGET ${target} APPEND PROPERTY SOURCES "${folder}/${name}.cpp")
  set_source_files_properties("${folder}/${name}.cpp" TARGET_DIRECTORY ${target} PROPERTIES
    INCLUDE_DIRECTORIES "${own_headers};${headers}" SKIP_UNITY_BUILD_INCLUSION ON)

  # A library loses to a stock copy that is linked before it, without a word from the linker. An object file
  # never does, so whatever links the library gets the adapter's.
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(type MATCHES "^(STATIC|SHARED)_LIBRARY$")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
      "$<BUILD_INTERFACE:$<FILTER:$<TARGET_OBJECTS:${target}>,INCLUDE,/${name}\\.[^/]*$>>")
  endif()
endfunction()

# kbest_replace_niutensor_selection(<target>)
# <target> is the executable or library that compiles NiuTensor's tensor/core/sort, with all its sources added.
function(kbest_replace_niutensor_selection target)
  get_property(is_done TARGET ${target} PROPERTY KBEST_NIUTENSOR_DIR SET)
  if(is_done)
    return()
  endif()
  _kbest_require_folder(${target} NiuTensor core/sort/TopK.cpp KBEST_NIUTENSOR_DIR)
  get_property(tensor TARGET ${target} PROPERTY KBEST_NIUTENSOR_DIR)
  # FindCUDA lists each .cu file a second time, as the object that it generates.
  _kbest_drop_sources(${target} "${tensor}/core/sort"
    "^<here>(TopK|Sort)\\.(cpp|cu)$|(sort/|<here>)[^/]*_generated_(TopK|Sort)\\.cu\\.o(bj)?$")
  _kbest_add_adapter(${target} niutensor_adapter KBEST_NIUTENSOR_DIR)

  # An imported kbest::c may be out of sight in the target's folder. This target is seen everywhere.
  if(NOT TARGET kbest_niutensor_link)
    add_library(kbest_niutensor_link INTERFACE)
    target_link_libraries(kbest_niutensor_link INTERFACE $<LINK_ONLY:kbest::c>)
  endif()
  # Properties, since target_link_libraries must be called as the program calls it: with keywords or without.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES kbest_niutensor_link)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES kbest_niutensor_link)
endfunction()

# Puts <adapter>.cpp in the place of nmt/translate/<name>.cpp, unless that has been done.
function(_kbest_replace_in_niutrans target name adapter)
  get_property(is_done TARGET ${target} PROPERTY KBEST_DIR_OF_${name} SET)
  if(is_done)
    return()
  endif()
  _kbest_require_folder(${target} NiuTrans.NMT translate/${name}.cpp KBEST_DIR_OF_${name})
  kbest_replace_niutensor_selection(${target})
  get_property(nmt TARGET ${target} PROPERTY KBEST_DIR_OF_${name})
  _kbest_drop_sources(${target} "${nmt}/translate" "^<here>${name}\\.cpp$")
  _kbest_add_adapter(${target} ${adapter} KBEST_DIR_OF_${name} KBEST_NIUTENSOR_DIR)
endfunction()

# kbest_replace_niutrans_search(<target>)
# <target> compiles NiuTrans.NMT's nmt/translate and its NiuTensor, whose TopK and Sort are replaced too.
function(kbest_replace_niutrans_search target)
  _kbest_replace_in_niutrans(${target} Searcher niutrans_nmt_adapter)
endfunction()

# kbest_replace_niutrans_translator(<target>)
# The same, and also the Translator, so that kbest gets many of the toolkit's batches at once.
function(kbest_replace_niutrans_translator target)
  kbest_replace_niutrans_search(${target})
  _kbest_replace_in_niutrans(${target} Translator niutrans_nmt_translator)
endfunction()

# Calls the function `replace` on each target of the project that compiles `file`.
function(_kbest_inject replace owner file gain)
  set(folders "${CMAKE_CURRENT_SOURCE_DIR}")
  set(is_found OFF)
  while(folders)
    list(POP_FRONT folders folder)
    get_property(below DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    list(APPEND folders ${below})
    get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      _kbest_find_folder(${target} ${file} found)
      if(found)
        cmake_language(CALL ${replace} ${target})
        message(STATUS "kbest: ${target} uses kbest's ${gain}")
        set(is_found ON)
      endif()
    endforeach()
  endwhile()
  if(NOT is_found)
    message(FATAL_ERROR "kbest: no target of this project compiles ${owner}'s ${file}")
  endif()
endfunction()
