list(APPEND sources capi/arguments.cpp capi/library.cpp capi/operators.cpp capi/status.cpp)
set_property(SOURCE capi/library.cpp PROPERTY COMPILE_DEFINITIONS KBEST_MAJOR=${PROJECT_VERSION_MAJOR}
  KBEST_MINOR=${PROJECT_VERSION_MINOR} KBEST_PATCH=${PROJECT_VERSION_PATCH} KBEST_VERSION="${PROJECT_VERSION}")
