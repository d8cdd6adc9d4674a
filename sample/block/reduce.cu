// A softmax of one row: two reductions, one after the other, in the same shared memory.
#include <kbest/block/shared_layout.h>

#include <cmath>
#include <kbest/block/reduce.cuh>

#include "harness.h"

namespace {

__global__ void Softmax(float* row, kbest::SharedArray<float> storage) {
    const float logit = row[threadIdx.x];
    const float largest = kbest::BlockReduce(logit, kbest::MaxOp{}, storage.Data());
    const float weight = expf(logit - largest);
    row[threadIdx.x] = weight / kbest::BlockReduce(weight, kbest::SumOp{}, storage.Data());
}

bool Run() {
    // Word i has a weight of i + 1, behind an offset that a plain exp would overflow on.
    constexpr int kWords = 100;
    std::vector<float> logits(kWords);
    for (int i = 0; i < kWords; ++i) logits[i] = 100 + std::log(static_cast<float>(i + 1));

    kbest::SharedLayout layout;
    const auto storage = layout.Add<float>(kbest::BlockReduceStorage(kWords));
    const auto shares =
        RunOnGpu(logits, [&](float* row) { Softmax<<<1, kWords, layout.Bytes()>>>(row, storage); });

    std::printf("first %g, last %g\n", shares.front(), shares.back());
    bool right = true;
    for (int i = 0; i < kWords; ++i)
        right &= std::abs(shares[i] - (i + 1) * 2.0 / (kWords * (kWords + 1))) < 1e-6;
    return right;
}

}  // namespace

int main() { return RunSample(Run); }
