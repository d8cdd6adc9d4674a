# Each folder's sources.cmake appends to these lists, with paths relative to this folder.
set(sources "")
set(cuda_sources "")
set(no_cuda_sources "")
set(link "")
file(GLOB lists CONFIGURE_DEPENDS */sources.cmake)
foreach(list IN LISTS lists)
  include("${list}")
endforeach()

kbest_add_layer(source BELOW tensor
  SOURCES ${sources} CUDA_SOURCES ${cuda_sources} NO_CUDA_SOURCES ${no_cuda_sources} LINK ${link})
