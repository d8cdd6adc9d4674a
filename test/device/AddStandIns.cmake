# Stand-ins for the libraries that kbest opens at run time, each in a folder for a test to put on the loader's path.
set(stand_ins "${CMAKE_CURRENT_BINARY_DIR}/stand-ins")

# kbest_add_stand_in(<name> <soname> <hidden>...) builds device/<name>_stand_in.cpp. The loader gives up on a name
# when it finds a broken file, so the folder also hides the machine's own copies of the `hidden` libraries.
function(kbest_add_stand_in name soname)
  foreach(hidden IN LISTS ARGN)
    file(WRITE "${stand_ins}/${name}/${hidden}" "not a library")
  endforeach()
  set(target kbest_${name}_stand_in)
  add_library(${target} SHARED device/${name}_stand_in.cpp)
  kbest_configure_target(${target})
  # The generator expression keeps a multi-config generator from adding a subfolder.
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${soname} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY "$<1:${stand_ins}/${name}>")
  add_dependencies(kbest_device_test ${target})
endfunction()

kbest_add_stand_in(mkl libmkl_rt.so.3 libopenblas.so.0)
kbest_add_stand_in(reference_blas libblas.so.3
  libopenblas.so.0 libmkl_rt.so.3 libmkl_rt.so.2 libflexiblas.so.3 libblis.so.4 libcblas.so.3)
if(KBEST_CUDA)
  # The major version that did not build kbest.
  math(EXPR other_version "25 - ${CUDAToolkit_VERSION_MAJOR}")
  kbest_add_stand_in(cublas libcublas.so.${other_version})
endif()

set_source_files_properties(device/blas_test.cpp PROPERTIES
  COMPILE_DEFINITIONS KBEST_STAND_INS="${stand_ins}" SKIP_UNITY_BUILD_INCLUSION ON)
