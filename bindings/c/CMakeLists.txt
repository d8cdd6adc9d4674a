# The C functions are part of both libraries: see cmake/SharedLibraries.cmake.
kbest_add_layer(c_functions BELOW source
  SOURCES arguments.cpp beam_search.cpp generator.cpp jobs.cpp library.cpp model.cpp operators.cpp status.cpp)

# The translator's functions need kbest::translate, so only the C library has them.
if(KBEST_BUILD_TRANSLATE)
  add_library(kbest_c_translator OBJECT translator.cpp)
  kbest_configure_layer(kbest_c_translator)
  target_link_libraries(kbest_c_translator PUBLIC kbest_c_functions kbest_translate_objects)
endif()

set_property(SOURCE library.cpp PROPERTY COMPILE_DEFINITIONS KBEST_MAJOR=${PROJECT_VERSION_MAJOR}
  KBEST_MINOR=${PROJECT_VERSION_MINOR} KBEST_PATCH=${PROJECT_VERSION_PATCH} KBEST_VERSION="${PROJECT_VERSION}")
