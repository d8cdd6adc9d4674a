# The adapter goes into the stand-in's sources as it goes into a user's. Each test has an nts of its own.
kbest_add_layer_test(niutensor niutensor/toolkit/tensor/core/sort/Sort.cpp niutensor/toolkit/tensor/core/sort/TopK.cpp)
set_target_properties(kbest_niutensor_test PROPERTIES UNITY_BUILD OFF)
# kbest::kbest holds the C functions too. It comes first, so that the tests see the pool that the adapter uses.
target_link_libraries(kbest_niutensor_test PRIVATE kbest::kbest kbest_test_support)
kbest_replace_niutensor_selection(kbest_niutensor_test)
