# A stand-in for cuBLAS, which kbest opens at run time. It has the major version that did not build kbest.
if(KBEST_CUDA)
  set(stand_ins "${CMAKE_CURRENT_BINARY_DIR}/stand-ins")
  math(EXPR other_version "25 - ${CUDAToolkit_VERSION_MAJOR}")
  add_library(kbest_cublas_stand_in SHARED device/cublas_stand_in.cpp)
  kbest_configure_target(kbest_cublas_stand_in)
  # The generator expression keeps a multi-config generator from adding a subfolder.
  set_target_properties(kbest_cublas_stand_in PROPERTIES
    PREFIX "" OUTPUT_NAME libcublas.so.${other_version} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY "$<1:${stand_ins}>")
  add_dependencies(kbest_device_test kbest_cublas_stand_in)

  set_source_files_properties(device/blas_test.cpp PROPERTIES
    COMPILE_DEFINITIONS KBEST_STAND_INS="${stand_ins}" SKIP_UNITY_BUILD_INCLUSION ON)
endif()
