# All of the kbest command but its main function. The Python package links it too.
add_library(kbest_command_parts STATIC command.cpp device_list.cpp signals.cpp table.cpp topk_request.cpp)
kbest_configure_target(kbest_command_parts)
target_include_directories(kbest_command_parts PUBLIC .)
target_compile_definitions(kbest_command_parts PRIVATE KBEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(kbest_command_parts PUBLIC kbest::kbest PRIVATE CLI11::CLI11 OpenMP::OpenMP_CXX)
if(KBEST_BUILD_TRANSLATE)
  target_sources(kbest_command_parts PRIVATE json_line.cpp line_reader.cpp progress_bar.cpp translate_request.cpp)
  target_link_libraries(kbest_command_parts PRIVATE kbest::translate nlohmann_json::nlohmann_json)
else()
  # The command still describes the options of `kbest translate`.
  target_include_directories(kbest_command_parts PRIVATE "${PROJECT_SOURCE_DIR}/translate/include")
  target_compile_definitions(kbest_command_parts PRIVATE KBEST_WITH_TRANSLATE=0)
endif()
# The templates of CLI11 and of JSON take long to optimise in full. But -O0 would slow the whole program, since the
# linker may give everyone these files' copies of std::string's members.
set_source_files_properties(command.cpp json_line.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)

if(KBEST_BUILD_SAMPLES)
  kbest_add_program(kbest_command main.cpp kbest_command_parts)
  set_target_properties(kbest_command PROPERTIES OUTPUT_NAME kbest)
endif()
