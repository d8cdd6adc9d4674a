# The install works after it has been moved: C++ and C projects link it, and the command runs.
include("${CMAKE_CURRENT_LIST_DIR}/Support.cmake")

install_and_move()
expect_consumer_works("-Dkbest_ROOT=${prefix}")
include("${CMAKE_CURRENT_LIST_DIR}/Exports.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/CLibrary.cmake")

# A project that translates needs no JSON library. The sample's message comes from the installed loader.
if(built_KBEST_BUILD_TRANSLATE)
  expect(0 ".*" ${configure} -S "${CMAKE_CURRENT_LIST_DIR}/translating" -B "${work}/translating"
    "-Dkbest_ROOT=${prefix}" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)
  expect(0 ".*" ${CMAKE_COMMAND} --build "${work}/translating" --config "${CONFIG}")
  file(WRITE "${work}/model/config.json" [[{"model_type": "t5", "decoder_start_token_id": 0}]])
  expect(1 "cannot read .*model.safetensors: No such file" "${work}/translating/translating" "${work}/model")
endif()

if(built_KBEST_BUILD_SAMPLES)
  set(kbest "${prefix}/${built_CMAKE_INSTALL_BINDIR}/kbest")
  set(logits "${source}/sample/demo/t5-small/logits.npy")
  expect(0 "^cpu [0-9]+ thread" "${kbest}" devices)
  expect(0 "^row rank index value .0,:. 1 1185 " "${kbest}" topk "${logits}" -k 1)
  expect(1 "^kbest: .*40000.*32128" "${kbest}" topk "${logits}" -k 40000)
  expect(2 "^kbest: -k is required" "${kbest}" topk "${logits}")
endif()
