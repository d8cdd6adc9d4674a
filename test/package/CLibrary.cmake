# Part of the install test: a copy of the C sample builds and runs with nothing but the install.
set(folder "${work}/c")
file(COPY "${source}/sample/c/decode_step.c" DESTINATION "${folder}")
file(WRITE "${folder}/CMakeLists.txt" "cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)
find_package(kbest 0.1 REQUIRED COMPONENTS c)
add_executable(with_cmake decode_step.c)
target_link_libraries(with_cmake PRIVATE kbest::c)
set_target_properties(with_cmake PROPERTIES RUNTIME_OUTPUT_DIRECTORY \"$<1:${folder}>\")\n")
file(READ "${source}/sample/c/expected.txt" expected)
string(REGEX REPLACE "[ \n]+" " " expected "${expected}")

expect(0 ".*" ${configure} -S "${folder}" -B "${folder}/build" "-Dkbest_ROOT=${prefix}")
expect(0 ".*" ${CMAKE_COMMAND} --build "${folder}/build" --config "${CONFIG}")
expect(0 "^${expected}$" "${folder}/with_cmake")

find_program(pkg_config NAMES pkg-config pkgconf REQUIRED)
set(ENV{PKG_CONFIG_PATH} "${libdir}/pkgconfig")
capture(flags "${pkg_config}" --cflags --libs kbest)
separate_arguments(flags UNIX_COMMAND "${flags}")
load_cache("${folder}/build" READ_WITH_PREFIX built_ CMAKE_C_COMPILER)

# The sample uses every macro of the header, so this also shows that it is valid in both languages.
foreach(compiler "${built_CMAKE_C_COMPILER};-std=c99" "${built_CMAKE_CXX_COMPILER};-std=c++11;-x;c++")
  expect(0 "^$" ${compiler} -pedantic-errors -Wall -Wextra -Werror "${folder}/decode_step.c" ${flags}
    "-Wl,-rpath,${libdir}" -o "${folder}/with_pkg_config")
  expect(0 "^${expected}$" "${folder}/with_pkg_config")
endforeach()

capture(adapter "${pkg_config}" --variable=niutensor_adapter kbest)
string(REPLACE "\\ " " " adapter "${adapter}")
expect(0 "namespace nts" ${CMAKE_COMMAND} -E cat "${adapter}")
