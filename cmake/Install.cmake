# Installs the libraries, their headers, the adapters, the command and the packages. The result can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Dependencies from outside the system's folders must still be found after the install.
set_target_properties(kbest kbest_c PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kbest EXPORT kbestTargets FILE_SET HEADERS INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kbest_c EXPORT kbestCTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(KBEST_BUILD_TRANSLATE)
  set_target_properties(kbest_translate PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kbest_translate EXPORT kbestTargets FILE_SET HEADERS)
endif()

set(kbest_data_dir ${CMAKE_INSTALL_DATADIR}/kbest)
install(DIRECTORY bindings/niutensor/ DESTINATION ${kbest_data_dir}
  FILES_MATCHING PATTERN "niu*.*" PATTERN include EXCLUDE)

# The pkg-config file finds the other folders from its own.
set(kbest_pc_dir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
file(RELATIVE_PATH kbest_pc_to_include "${kbest_pc_dir}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH kbest_pc_to_data "${kbest_pc_dir}" "${CMAKE_INSTALL_FULL_DATADIR}/kbest")
configure_file(cmake/kbest.pc.in kbest.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/kbest.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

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
install(EXPORT kbestCTargets NAMESPACE kbest:: DESTINATION ${kbest_package_dir})
configure_package_config_file(cmake/kbestConfig.cmake.in kbestConfig.cmake INSTALL_DESTINATION ${kbest_package_dir}
  PATH_VARS kbest_data_dir)
# A project that asks for an earlier minor version builds against this one too.
write_basic_package_version_file(kbestConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/kbestConfig.cmake" "${PROJECT_BINARY_DIR}/kbestConfigVersion.cmake"
  cmake/FindSentencePiece.cmake cmake/kbestNiuTensor.cmake cmake/kbestInjectNiuTensor.cmake cmake/kbestInjectNiuTransNMT.cmake
  DESTINATION ${kbest_package_dir})
