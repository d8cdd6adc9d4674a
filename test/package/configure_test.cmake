# Configuring says what is wrong with a machine, and gives up CUDA only when it was not asked for.
include("${CMAKE_CURRENT_LIST_DIR}/Support.cmake")

list(APPEND configure -S "${source}" -B "${work}/build" ${dependency_dirs}
  -DKBEST_BUILD_TESTS=OFF -DKBEST_BUILD_SAMPLES=OFF -DKBEST_BUILD_TRANSLATE=OFF
  -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON -DCMAKE_DISABLE_FIND_PACKAGE_ICU=ON
  -DCMAKE_DISABLE_FIND_PACKAGE_SentencePiece=ON)

# An nvcc that states its release and compiles nothing.
function(write_nvcc release)
  file(WRITE "${work}/nvcc" "#!/bin/sh
[ \"$1\" = --version ] && echo 'Cuda compilation tools, release ${release}' && exit
echo 'error: unsupported GNU version' && exit 1\n")
  file(CHMOD "${work}/nvcc" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()
set(ENV{CUDACXX} "${work}/nvcc")

write_nvcc(11.8)
expect(0 "CPU only, since .* is CUDA 11.8, and kbest needs 12.0" ${configure})
write_nvcc(12.0)
expect(0 "CPU only, since .* cannot compile .*unsupported GNU version" ${configure})
expect(1 "KBEST_CUDA is ON, but .* cannot compile" ${configure} -DKBEST_CUDA=ON)
file(READ "${work}/nvcc" script)
string(REPLACE "unsupported GNU version" "#error no cuBLAS" script "${script}")
file(WRITE "${work}/nvcc" "${script}")
expect(1 "KBEST_CUDA is ON, but .* lacks cuBLAS's headers" ${configure} -DKBEST_CUDA=ON)
expect(0 "CPU only, since KBEST_CUDA is OFF" ${configure} -DKBEST_CUDA=OFF)

# A parent project gets the operators alone, and so needs no JSON library.
file(WRITE "${work}/parent/CMakeLists.txt" "cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
add_subdirectory([[${source}]] kbest)\n")
expect(0 "CPU only" ${CMAKE_COMMAND} -G "${built_CMAKE_GENERATOR}" -C "${work}/settings.cmake" ${dependency_dirs}
  -S "${work}/parent" -B "${work}/parent/build" -DKBEST_CUDA=OFF -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)

expect(1 "needs nlohmann_json 3.10 or newer.* apt-get install nlohmann-json3-dev libicu-dev libsentencepiece-dev "
  ${configure} -DKBEST_BUILD_TRANSLATE=ON)
expect(1 "needs hwy 1.0.3 or newer.* apt-get install libhwy-dev libspdlog-dev" ${configure}
  -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON -DCMAKE_DISABLE_FIND_PACKAGE_spdlog=ON)
expect(0 "^libhwy-dev libspdlog-dev$" ${CMAKE_COMMAND} -E cat "${work}/build/missing-packages.txt")
