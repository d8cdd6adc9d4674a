#include "data.h"

#include <kbest/dtype_traits.h>
#include <kbest/error.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace kbest::tune {
namespace {

constexpr int kBlocks = 2048;
constexpr int kThreads = 256;

__device__ std::uint64_t Mix(std::uint64_t x) {
    for (int round = 0; round < 3; ++round) x = (x ^ x >> 29) * 0x9E3779B97F4A7C15ULL + 1;
    return x ^ x >> 32;
}

__device__ float ValueOf(Data data, std::int64_t element, std::int64_t i, std::int64_t n) {
    const float uniform = (static_cast<float>(Mix(element) >> 32) + 0.5F) * 0x1p-32F;
    const float normal =
        sqrtf(-2 * logf(uniform)) * cospif(static_cast<float>(Mix(~element) >> 40) * 0x1p-23F);
    const float ramp = static_cast<float>(i) / static_cast<float>(n);
    switch (data) {
        case Data::Ascending:
            return ramp;
        case Data::Descending:
            return -ramp;
        case Data::Equal:
            return 1;
        case Data::Narrow:
            return 1 + uniform * 0x1p-12F;
        case Data::Masked:
            return uniform < 0.00004F ? normal : -INFINITY;
        case Data::Sawtooth:
            return static_cast<float>(i % 1000) / 1000;
        case Data::Few:
            return floorf(uniform * 5);
        default:
            return normal;
    }
}

template <class T>
__global__ void FillKernel(T* input, std::int64_t count, std::int64_t n, std::int64_t inner, Data data) {
    for (std::int64_t at = blockIdx.x * kThreads + threadIdx.x; at < count; at += kBlocks * kThreads) {
        const float value = ValueOf(data, at, at / inner % n, n);
        if constexpr (std::is_same_v<T, Float16>) {
            input[at].bits = __half_as_ushort(__float2half(value));
        } else if constexpr (std::is_same_v<T, BFloat16>) {
            input[at].bits = __bfloat16_as_ushort(__float2bfloat16(value));
        } else if constexpr (std::is_integral_v<T>) {
            input[at] = static_cast<T>(fmaxf(value, -7) * (sizeof(T) == 1 ? 16.0F : 0x1p24F));
        } else {
            input[at] = value;
        }
    }
}

__device__ unsigned long long fingerprint;

__global__ void FingerprintKernel(const int* index, std::int64_t count, std::int64_t k, std::int64_t inner,
                                  bool sorted) {
    unsigned long long sum = 0;
    for (std::int64_t at = blockIdx.x * kThreads + threadIdx.x; at < count; at += kBlocks * kThreads) {
        const std::int64_t row = at / (k * inner) * inner + at % inner;
        sum += Mix(Mix(sorted ? at : row) + index[at]);
    }
    if (sum != 0) atomicAdd(&fingerprint, sum);
}

}  // namespace

void Fill(void* input, std::int64_t count, const topk::Problem& problem, Data data) {
    select::DispatchKeyType(problem.input.type, [&]<class T>(std::type_identity<T>) {
        FillKernel<<<kBlocks, kThreads>>>(static_cast<T*>(input), count, problem.N(), problem.input.inner,
                                          data);
    });
    CheckCuda(cudaDeviceSynchronize(), "filling the input");
}

std::uint64_t Fingerprint(const topk::Problem& problem) {
    unsigned long long sum = 0;
    CheckCuda(cudaMemcpyToSymbol(fingerprint, &sum, sizeof sum), "clearing the fingerprint");
    FingerprintKernel<<<kBlocks, kThreads>>>(static_cast<const int*>(problem.index.data),
                                             problem.input.outer * problem.K() * problem.input.inner,
                                             problem.K(), problem.input.inner, problem.sorted);
    CheckCuda(cudaMemcpyFromSymbol(&sum, fingerprint, sizeof sum), "reading the fingerprint");
    return sum;
}

}  // namespace kbest::tune
