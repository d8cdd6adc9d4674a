# The adapters go into the stand-ins' sources as they go into a user's. Each test has an nts of its own.
kbest_add_layer_test(niutensor niutensor/toolkit/tensor/core/sort/Sort.cpp niutensor/toolkit/tensor/core/sort/TopK.cpp
  niutensor/translator/nmt/Model.cpp niutensor/translator/nmt/translate/Searcher.cpp)
set_target_properties(kbest_niutensor_test PROPERTIES UNITY_BUILD OFF)
# kbest::kbest holds the C functions too. It comes first, so that the tests see the pool that the adapters use.
target_link_libraries(kbest_niutensor_test PRIVATE kbest::kbest kbest_test_support)
kbest_replace_niutrans_search(kbest_niutensor_test)
