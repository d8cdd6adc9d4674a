# Nothing here is built. The header stands in for NiuTensor, and the adapters go into a toolkit's own sources.
target_sources(kbest PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/kbest/nts.h)
