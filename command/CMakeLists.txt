# All of the kbest command but its main function. The Python package links it too.
add_library(kbest_command_parts STATIC command.cpp device_list.cpp signals.cpp table.cpp topk_request.cpp)
kbest_configure_target(kbest_command_parts)
target_include_directories(kbest_command_parts PUBLIC .)
target_compile_definitions(kbest_command_parts PRIVATE KBEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(kbest_command_parts PUBLIC kbest::kbest PRIVATE CLI11::CLI11 OpenMP::OpenMP_CXX)
# Optimising the parser of options takes ten seconds, and gains nothing.
set_source_files_properties(command.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(KBEST_BUILD_SAMPLES)
  kbest_add_program(kbest_command main.cpp kbest_command_parts)
  set_target_properties(kbest_command PROPERTIES OUTPUT_NAME kbest)
endif()
