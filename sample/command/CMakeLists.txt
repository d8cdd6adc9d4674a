# All of the kbest command but its main function. The Python package links it too.
add_library(kbest_command_parts STATIC command.cpp device_list.cpp signals.cpp table.cpp topk_request.cpp)
kbest_configure_target(kbest_command_parts)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH samples)
target_include_directories(kbest_command_parts PUBLIC "${samples}")
target_compile_definitions(kbest_command_parts PRIVATE KBEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(kbest_command_parts PUBLIC kbest::kbest PRIVATE CLI11::CLI11 OpenMP::OpenMP_CXX)
# Optimising the parser of options takes ten seconds, and gains nothing.
set_source_files_properties(command.cpp PROPERTIES COMPILE_OPTIONS -O0)
