# Shared by the package tests. They take BUILD, a finished build folder, and CONFIG, its build type.
cmake_minimum_required(VERSION 3.25)

cmake_path(SET source NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
cmake_path(GET CMAKE_SCRIPT_MODE_FILE STEM test_name)
set(work "${BUILD}/package-tests/${test_name}")
file(REMOVE_RECURSE "${work}")

# What another project on this machine needs in order to find the same tools and libraries.
set(shared_settings CMAKE_GENERATOR CMAKE_MAKE_PROGRAM CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS CMAKE_PREFIX_PATH)
load_cache("${BUILD}" READ_WITH_PREFIX built_ ${shared_settings}
  hwy_DIR spdlog_DIR CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_NM CMAKE_OBJDUMP CMAKE_CUDA_COMPILER
  BUILD_SHARED_LIBS KBEST_BUILD_SAMPLES KBEST_BUILD_TRANSLATE KBEST_CUDA)
file(WRITE "${work}/settings.cmake" "set(CMAKE_BUILD_TYPE [[${CONFIG}]] CACHE STRING \"\")\n")
foreach(name IN LISTS shared_settings)
  file(APPEND "${work}/settings.cmake" "set(${name} [[${built_${name}}]] CACHE STRING \"\")\n")
endforeach()
set(configure ${CMAKE_COMMAND} -G "${built_CMAKE_GENERATOR}" -C "${work}/settings.cmake")
set(dependency_dirs "-Dhwy_DIR=${built_hwy_DIR}" "-Dspdlog_DIR=${built_spdlog_DIR}")

# expect(<status> <regex> <command>...). In the output, each run of white space counts as one space.
function(expect status pattern)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE result OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " text "${output}")
  if(NOT result STREQUAL status OR NOT text MATCHES "${pattern}")
    list(JOIN ARGN " " command)
    message(FATAL_ERROR "Expected status ${status} and \"${pattern}\" from\n  ${command}\n"
      "but the status was ${result}:\n${output}")
  endif()
endfunction()

# Sets `result` to what a command that must succeed prints.
function(capture result)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

# Installs the build, moves the install, and sets `prefix` and `libdir` to where it is now.
macro(install_and_move)
  set(prefix "${work}/moved prefix")
  set(libdir "${prefix}/${built_CMAKE_INSTALL_LIBDIR}")
  expect(0 ".*" ${CMAKE_COMMAND} --install "${BUILD}" --config "${CONFIG}" --prefix "${work}/prefix")
  file(RENAME "${work}/prefix" "${prefix}")
endmacro()

# Builds the README's example in a project that knows only C++, and runs it.
function(expect_consumer_works)
  expect(0 ".*" ${configure} -S "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/consumer" -B "${work}/consumer" ${ARGN})
  expect(0 ".*" ${CMAKE_COMMAND} --build "${work}/consumer" --config "${CONFIG}")
  expect(0 "^best: 7 at index 1 $" "${work}/consumer/consumer")
endfunction()
