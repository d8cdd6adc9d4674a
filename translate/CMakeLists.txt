# kbest::translate is a library of its own, so that kbest::kbest needs none of its dependencies.
kbest_add_library(kbest_translate translate)
target_link_libraries(kbest_translate PUBLIC kbest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
kbest_add_layer(translate_objects BELOW source INTO kbest_translate SOURCES ${sources}
  LINK ICU::i18n ICU::uc SentencePiece::SentencePiece)
# It has only headers, so whoever links the library does not need it.
target_link_libraries(kbest_translate_objects PRIVATE nlohmann_json::nlohmann_json)

# These files are small beside the headers that they share.
set_target_properties(kbest_translate_objects PROPERTIES UNITY_BUILD ${KBEST_UNITY_TRANSLATE} UNITY_BUILD_BATCH_SIZE 12)

# This tells a binding that the layer is in the build.
target_compile_definitions(kbest_translate INTERFACE KBEST_WITH_TRANSLATE=1)
target_compile_definitions(kbest_translate_objects INTERFACE KBEST_WITH_TRANSLATE=1)
