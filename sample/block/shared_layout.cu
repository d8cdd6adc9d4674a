// Keeps 5 floats, 3 ints and a double in one block of dynamic shared memory.
#include <kbest/block/shared_layout.h>

#include "harness.h"

namespace {

struct Shared {
    kbest::SharedArray<float> floats;
    kbest::SharedArray<int> ints;
    kbest::SharedArray<double> scale;
};

__global__ void ScaledSum(Shared shared, double* result) {
    float* const floats = shared.floats.Data();
    int* const ints = shared.ints.Data();
    double* const scale = shared.scale.Data();

    const unsigned i = threadIdx.x;
    if (i < shared.floats.count) floats[i] = 0.5F * static_cast<float>(i);
    if (i < shared.ints.count) ints[i] = 10 * static_cast<int>(i);
    if (i == 0) *scale = 2.0;
    __syncthreads();

    if (i != 0) return;
    double sum = 0;
    for (std::size_t j = 0; j < shared.floats.count; ++j) sum += floats[j];
    for (std::size_t j = 0; j < shared.ints.count; ++j) sum += ints[j];
    *result = sum * *scale;
}

bool Run() {
    kbest::SharedLayout layout;
    const Shared shared{layout.Add<float>(5), layout.Add<int>(3), layout.Add<double>(1)};
    const auto result =
        RunOnGpu<double>({0}, [&](double* out) { ScaledSum<<<1, 32, layout.Bytes()>>>(shared, out); });

    std::printf("offsets %zu, %zu and %zu of %zu bytes; result %g\n", shared.floats.offset,
                shared.ints.offset, shared.scale.offset, layout.Bytes(), result[0]);
    return result[0] == (5 + 30) * 2;
}

}  // namespace

int main() { return RunSample(Run); }
