# Part of the install test: copies of the C samples build and run with nothing but the install.
set(folder "${work}/c")
file(COPY "${source}/sample/c/decode_step.c" "${source}/sample/c/beam_search.c" DESTINATION "${folder}")
file(WRITE "${folder}/CMakeLists.txt" "cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)
find_package(kbest 0.1 REQUIRED COMPONENTS c)
add_executable(with_cmake decode_step.c)
target_link_libraries(with_cmake PRIVATE kbest::c)
set_target_properties(with_cmake PROPERTIES RUNTIME_OUTPUT_DIRECTORY \"$<1:${folder}>\")\n")
foreach(sample decode_step beam_search)
  file(READ "${source}/sample/c/${sample}.txt" text)
  string(REGEX REPLACE "[ \n]+" " " expected_${sample} "${text}")
endforeach()

expect(0 ".*" ${configure} -S "${folder}" -B "${folder}/build" "-Dkbest_ROOT=${prefix}")
expect(0 ".*" ${CMAKE_COMMAND} --build "${folder}/build" --config "${CONFIG}")
expect(0 "^${expected_decode_step}$" "${folder}/with_cmake")

find_program(pkg_config NAMES pkg-config pkgconf REQUIRED)
set(ENV{PKG_CONFIG_PATH} "${libdir}/pkgconfig")
capture(flags "${pkg_config}" --cflags --libs kbest)
separate_arguments(flags UNIX_COMMAND "${flags}")
load_cache("${folder}/build" READ_WITH_PREFIX built_ CMAKE_C_COMPILER)

# The samples use every macro of the headers, so this also shows that those are valid in both languages.
foreach(compiler "${built_CMAKE_C_COMPILER};-std=c99" "${built_CMAKE_CXX_COMPILER};-std=c++11;-x;c++")
  foreach(sample decode_step beam_search)
    expect(0 "^$" ${compiler} -pedantic-errors -Wall -Wextra -Werror "${folder}/${sample}.c" ${flags}
      "-Wl,-rpath,${libdir}" -o "${folder}/with_pkg_config")
    expect(0 "^${expected_${sample}}$" "${folder}/with_pkg_config")
  endforeach()
endforeach()

# No C sample runs a model, so these two programs stand in for one.
file(WRITE "${folder}/model.c" [[#include <kbest/c_generator.h>
kbest_attention_spec heads = KBEST_ATTENTION_SPEC_INIT;
kbest_stack_spec stack = KBEST_STACK_SPEC_INIT;
kbest_model_spec spec = KBEST_MODEL_SPEC_INIT;
kbest_model_options options = KBEST_MODEL_OPTIONS_INIT;
kbest_generator_options limits = KBEST_GENERATOR_OPTIONS_INIT;
kbest_search_settings settings = KBEST_SEARCH_SETTINGS_INIT;
kbest_request request = KBEST_REQUEST_INIT;
int main(void) {
    kbest_model* model;
    return kbest_model_create(&spec, NULL, 0, &options, &model);
}
]])
expect(0 "^$" "${built_CMAKE_C_COMPILER}" -std=c99 -pedantic-errors -Wall -Wextra -Werror "${folder}/model.c" ${flags}
  "-Wl,-rpath,${libdir}" -o "${folder}/model")
expect(1 "^$" "${folder}/model") # KBEST_INVALID_ARGUMENT

if(built_KBEST_BUILD_TRANSLATE)
  file(WRITE "${folder}/open.c" [[#include <kbest/c_translator.h>
int main(void) {
    kbest_translator_options options = KBEST_TRANSLATOR_OPTIONS_INIT;
    kbest_translate_options call = KBEST_TRANSLATE_OPTIONS_INIT;
    kbest_translator* translator;
    return call.beams == KBEST_FROM_FOLDER ? kbest_translator_open("", &options, &translator) : 0;
}
]])
  expect(0 "^$" "${built_CMAKE_C_COMPILER}" -std=c99 -pedantic-errors -Wall -Wextra -Werror "${folder}/open.c" ${flags}
    "-Wl,-rpath,${libdir}" -o "${folder}/open")
  expect(5 "^$" "${folder}/open") # KBEST_IO_ERROR
endif()

capture(adapter "${pkg_config}" --variable=niutensor_adapter kbest)
string(REPLACE "\\ " " " adapter "${adapter}")
expect(0 "namespace nts" ${CMAKE_COMMAND} -E cat "${adapter}")
foreach(name niutrans_nmt_adapter niutrans_nmt_translator)
  capture(adapter "${pkg_config}" --variable=${name} kbest)
  string(REPLACE "\\ " " " adapter "${adapter}")
  expect(0 "namespace nmt" ${CMAKE_COMMAND} -E cat "${adapter}")
endforeach()
