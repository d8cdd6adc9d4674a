# The C functions are part of both libraries: see cmake/SharedLibraries.cmake.
kbest_add_layer(c_functions BELOW source
  SOURCES arguments.cpp beam_search.cpp library.cpp operators.cpp status.cpp)

set_property(SOURCE library.cpp PROPERTY COMPILE_DEFINITIONS KBEST_MAJOR=${PROJECT_VERSION_MAJOR}
  KBEST_MINOR=${PROJECT_VERSION_MINOR} KBEST_PATCH=${PROJECT_VERSION_PATCH} KBEST_VERSION="${PROJECT_VERSION}")
