add_executable(kbest_tune tune.cpp candidates.cpp data.cu)
kbest_configure_target(kbest_tune)
target_include_directories(kbest_tune PRIVATE ${PROJECT_SOURCE_DIR}/source)
target_link_libraries(kbest_tune PRIVATE kbest::kbest CUDA::cudart_static)
