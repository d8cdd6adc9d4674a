# The installed adapters get into toolkits whose files are not edited, and no link order leaves one unused.
include("${CMAKE_CURRENT_LIST_DIR}/Support.cmake")

install_and_move()
set(adapted "^best 1, worst 0 $")
set(inject "-DCMAKE_PROJECT_INCLUDE=${libdir}/cmake/kbest/kbestInjectNiuTensor.cmake")

function(expect_injection_works name)
  expect(0 "toolkit uses kbest's TopK and Sort"
    ${configure} -S "${source}/test/niutensor/toolkit" -B "${work}/${name}" "${inject}" ${ARGN})
  expect(0 ".*" ${CMAKE_COMMAND} --build "${work}/${name}" --config "${CONFIG}")
  expect(0 "${adapted}" "${work}/${name}/toolkit")
endfunction()

expect_injection_works(injected)
if(built_KBEST_CUDA AND built_CMAKE_CUDA_COMPILER)
  cmake_path(SET cuda NORMALIZE "${built_CMAKE_CUDA_COMPILER}/../..")
  expect_injection_works(injected-cuda -DUSE_CUDA=ON "-DCUDA_TOOLKIT_ROOT_DIR=${cuda}")
endif()

file(WRITE "${work}/other/CMakeLists.txt" "cmake_minimum_required(VERSION 3.25)\nproject(other NONE)\n")
expect(1 "no target of this project compiles" ${configure} -S "${work}/other" -B "${work}/other/build" "${inject}")

set(inject_search "-DCMAKE_PROJECT_INCLUDE=${libdir}/cmake/kbest/kbestInjectNiuTransNMT.cmake")
expect(0 "translator uses kbest's search"
  ${configure} -S "${source}/test/niutensor/translator" -B "${work}/translator" "${inject_search}")
expect(0 ".*" ${CMAKE_COMMAND} --build "${work}/translator" --config "${CONFIG}")
expect(0 " 1/1 the likeliest word $" "${work}/translator/translator")
expect(1 "no target of this project compiles NiuTrans.NMT's"
  ${configure} -S "${source}/test/niutensor/toolkit" -B "${work}/no-search" "${inject_search}")

set(wrapper ${configure} -S "${source}/test/niutensor/wrapper" -B "${work}/wrapper" "-Dkbest_ROOT=${prefix}")
expect(0 ".*" ${wrapper})
expect(0 ".*" ${CMAKE_COMMAND} --build "${work}/wrapper" --config "${CONFIG}")
expect(0 "${adapted}" "${work}/wrapper/toolkit")
expect(0 "${adapted}" "${work}/wrapper/with_stock_STATIC+between")
foreach(stock stock_STATIC stock_SHARED)
  expect(0 "^best -1, worst -1 $" "${work}/wrapper/with_${stock}")
  foreach(ours ours_STATIC ours_SHARED)
    expect(0 "${adapted}" "${work}/wrapper/with_${stock}+${ours}")
    expect(0 "${adapted}" "${work}/wrapper/with_${ours}+${stock}")
  endforeach()
endforeach()

expect(1 "between does not compile NiuTensor's" ${wrapper} -DREPLACE_IN=between)
