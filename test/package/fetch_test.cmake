# A C++-only project gets kbest with FetchContent. It fetches the last commit, not the working tree.
include("${CMAKE_CURRENT_LIST_DIR}/Support.cmake")

capture(commit git -C "${source}" rev-parse HEAD)
expect_consumer_works("-DKBEST_URL=file://${source}" -DKBEST_TAG=${commit} -DKBEST_CUDA=${built_KBEST_CUDA}
  ${dependency_dirs})
