list(APPEND sources sampling/cpu/cpu_sample.cpp sampling/cpu/kernels.cpp sampling/sample.cpp)
list(APPEND cuda_sources sampling/cuda/shortlist.cu sampling/cuda/whole_row.cu)
# Weights must have the same bits on every machine, so no two steps may be fused. The second option changes no
# result, and lets the compiler turn comparisons into vector code.
set_source_files_properties(sampling/cpu/cpu_sample.cpp sampling/cpu/kernels.cpp
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
