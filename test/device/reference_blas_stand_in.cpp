// A tiny library with the global variable by which the reference BLAS is known.
#include <cstdlib>

extern "C" {

int RowMajorStrg = 0;

// A row times a column.
void cblas_sgemm(int, int, int, int, int, int k, float, const float* a, int, const float* b, int pitchB,
                 float, float* c, int) {
    *c = 0;
    for (int i = 0; i < k; ++i) *c += a[i] * b[i * pitchB];
}

void cblas_dgemm() { std::abort(); }

}  // extern "C"
