# Installs the library, its headers, the command and the CMake package. The result can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Dependencies from outside the system's folders must still be found after the install.
set_target_properties(kbest PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kbest EXPORT kbestTargets FILE_SET HEADERS INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

get_target_property(kbest_library_type kbest TYPE)
if(TARGET kbest_command)
  set_target_properties(kbest_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  if(kbest_library_type STREQUAL "SHARED_LIBRARY")
    file(RELATIVE_PATH kbest_bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_property(TARGET kbest_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${kbest_bin_to_lib}")
  endif()
  install(TARGETS kbest_command)
endif()

set(kbest_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kbest)
install(EXPORT kbestTargets NAMESPACE kbest:: DESTINATION ${kbest_package_dir})
configure_package_config_file(cmake/kbestConfig.cmake.in kbestConfig.cmake INSTALL_DESTINATION ${kbest_package_dir})
write_basic_package_version_file(kbestConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/kbestConfig.cmake" "${PROJECT_BINARY_DIR}/kbestConfigVersion.cmake"
  DESTINATION ${kbest_package_dir})
