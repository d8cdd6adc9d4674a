// A library with the names of the cuBLAS functions that kbest looks for. None of them may be called.
#include <cstdlib>

#define KBEST_STAND_IN(name) \
    extern "C" void name() { std::abort(); }

KBEST_STAND_IN(cublasCreate_v2)
KBEST_STAND_IN(cublasGetStatusString)
KBEST_STAND_IN(cublasSetMathMode)
KBEST_STAND_IN(cublasSetStream_v2)
KBEST_STAND_IN(cublasSetWorkspace_v2)
KBEST_STAND_IN(cublasGemmEx_64)
KBEST_STAND_IN(cublasGemmStridedBatchedEx_64)
KBEST_STAND_IN(cublasLtCreate)
KBEST_STAND_IN(cublasLtMatmulDescCreate)
KBEST_STAND_IN(cublasLtMatmulDescSetAttribute)
KBEST_STAND_IN(cublasLtMatmulDescDestroy)
KBEST_STAND_IN(cublasLtMatrixLayoutCreate)
KBEST_STAND_IN(cublasLtMatrixLayoutDestroy)
KBEST_STAND_IN(cublasLtMatmulPreferenceCreate)
KBEST_STAND_IN(cublasLtMatmulPreferenceSetAttribute)
KBEST_STAND_IN(cublasLtMatmulPreferenceDestroy)
KBEST_STAND_IN(cublasLtMatmulAlgoGetHeuristic)
KBEST_STAND_IN(cublasLtMatmulAlgoCheck)
KBEST_STAND_IN(cublasLtMatmul)
