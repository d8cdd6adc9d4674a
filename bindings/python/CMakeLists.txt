# The extension module. <build>/python also holds the whole package, ready to import without an install.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.11 or newer, with its headers. On Debian and Ubuntu:\n"
    "  sudo apt-get install python3-dev\n"
    "Python_EXECUTABLE picks another interpreter.")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python package needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

set(package_dir "${CMAKE_CURRENT_BINARY_DIR}/kbest")
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(kbest_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN kbest ${sources})
kbest_configure_target(kbest_python)
target_link_libraries(kbest_python PRIVATE kbest::kbest OpenMP::OpenMP_CXX)
target_link_options(kbest_python PRIVATE "LINKER:--version-script=${exports}")
set_source_files_properties(native/module.cpp PROPERTIES COMPILE_DEFINITIONS KBEST_VERSION="${PROJECT_VERSION}")
# The generator expression keeps a multi-configuration generator from adding a subfolder.
set_target_properties(kbest_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "$<1:${package_dir}>"
  LINK_DEPENDS "${exports}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS kbest_python LIBRARY DESTINATION kbest COMPONENT python EXCLUDE_FROM_ALL)

# dlopen searches these too, and so finds a cuBLAS that pip has installed: CUDA 13's, then CUDA 12's.
set_property(TARGET kbest_python PROPERTY INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib" "$ORIGIN/../nvidia/cublas/lib")
# scripts/build-wheel puts OpenMP's runtime here.
set_property(TARGET kbest_python APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../kbest.libs")

if(CLI11_FOUND)
  target_link_libraries(kbest_python PRIVATE kbest_command_parts)
endif()
set_source_files_properties(native/command.cpp PROPERTIES COMPILE_DEFINITIONS KBEST_WITH_COMMAND=$<BOOL:${CLI11_FOUND}>)

if(KBEST_BUILD_TRANSLATE)
  target_link_libraries(kbest_python PRIVATE kbest::translate)
else()
  # The package still describes Translator's options.
  target_include_directories(kbest_python PRIVATE "${PROJECT_SOURCE_DIR}/translate/include")
  target_compile_definitions(kbest_python PRIVATE KBEST_WITH_TRANSLATE=0)
endif()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/kbest" kbest/*.py kbest/py.typed)
# A link to a file that has left the sources would dangle.
file(GLOB_RECURSE links "${package_dir}/*.py")
foreach(link IN LISTS links)
  if(IS_SYMLINK "${link}" AND NOT EXISTS "${link}")
    file(REMOVE "${link}")
  endif()
endforeach()
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package_dir}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/kbest/${file}" "${package_dir}/${file}" SYMBOLIC)
endforeach()

# The type stub is written from the module's own tables of options.
add_custom_command(TARGET kbest_python POST_BUILD WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" VERBATIM
  COMMAND "${Python_EXECUTABLE}" -B -c "from kbest._fields import write_stub; write_stub()")
install(FILES "${package_dir}/_native.pyi" DESTINATION kbest COMPONENT python EXCLUDE_FROM_ALL)

# This runs inside the build, since pip's nanobind exists only there.
option(KBEST_WHEEL_NOTICES "Put the notices of all outside code into the wheel, or fail" OFF)
if(KBEST_WHEEL_NOTICES)
  set(notices "${CMAKE_CURRENT_BINARY_DIR}/notices")
  set(parts "")
  if(CLI11_FOUND)
    list(APPEND parts --cli11)
  endif()
  if(KBEST_BUILD_TRANSLATE)
    list(APPEND parts --translate)
  endif()
  if(KBEST_CUDA)
    list(APPEND parts --cuda "${CUDAToolkit_BIN_DIR}/.." ${CUDAToolkit_INCLUDE_DIRS})
  endif()
  file(REMOVE_RECURSE "${notices}")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/scripts/notices.py" collect "${notices}" ${parts}
    COMMAND_ERROR_IS_FATAL ANY)
  install(DIRECTORY "${notices}" DESTINATION kbest.libs COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(KBEST_BUILD_TESTS)
  if(NOT KBEST_BUILD_TRANSLATE)
    set(left_out --ignore-glob=*/translator_*)
  endif()
  add_test(NAME python.numpy WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMAND "${Python_EXECUTABLE}" -m pytest -q -m "not (torch or cupy or jax)" ${left_out})
  set_tests_properties(python.numpy PROPERTIES ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}")
endif()
