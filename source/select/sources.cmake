list(APPEND sources select/paths.cpp)

# Its thousands of inlined temporaries make this one check take minutes to compile.
if(KBEST_SANITIZE MATCHES "address")
  set_source_files_properties(select/cpu/kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()
