# Options that instrument the build for the checks of docs/safety.md.
set(KBEST_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined or thread")
option(KBEST_COUNT_PATHS "Count how often each overflow and retry path is taken" OFF)

if(KBEST_SANITIZE)
  if(KBEST_CUDA)
    message(FATAL_ERROR "KBEST_SANITIZE is for CPU-only builds: add -DKBEST_CUDA=OFF. compute-sanitizer checks the kernels.")
  endif()
  add_compile_options(-fsanitize=${KBEST_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KBEST_SANITIZE})
endif()
if(KBEST_COUNT_PATHS)
  add_compile_definitions(KBEST_COUNT_PATHS)
endif()
