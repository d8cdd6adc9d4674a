# The adapters go into the stand-ins' sources as they go into a user's. Each test has an nts of its own.
file(GLOB_RECURSE stand_ins CONFIGURE_DEPENDS niutensor/toolkit/tensor/*.cpp niutensor/translator/nmt/*.cpp)
kbest_add_layer_test(niutensor ${stand_ins})
set_target_properties(kbest_niutensor_test PROPERTIES UNITY_BUILD OFF)
# kbest::kbest holds the C functions too. It comes first, so that the tests see the pool that the adapters use.
target_link_libraries(kbest_niutensor_test PRIVATE kbest::kbest kbest_test_support)
target_compile_definitions(kbest_niutensor_test PRIVATE KBEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
kbest_replace_niutrans_translator(kbest_niutensor_test)
