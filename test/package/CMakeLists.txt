# These tests use kbest as another project would, so each is a CMake script that runs CMake.
function(kbest_add_package_test name)
  add_test(NAME package.${name} COMMAND ${CMAKE_COMMAND} "-DBUILD=${PROJECT_BINARY_DIR}" -DCONFIG=$<CONFIG>
    -P "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.cmake")
  set_tests_properties(package.${name} PROPERTIES LABELS package)
endfunction()

kbest_add_package_test(configure)
if(KBEST_INSTALL)
  kbest_add_package_test(install)
  kbest_add_package_test(niutensor)
endif()
if(KBEST_TEST_FETCH)
  kbest_add_package_test(fetch)
  set_tests_properties(package.fetch PROPERTIES TIMEOUT 3600)
endif()
