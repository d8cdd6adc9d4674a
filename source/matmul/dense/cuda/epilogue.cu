#include <kbest/loop.cuh>

#include "core/alignment.h"
#include "core/math/packs.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/epilogue.h"

namespace kbest::dense {
namespace {

template <int kItems>
struct FinishPack : Epilogue {
    __device__ void operator()(const detail::Steps& place) const {
        const std::int64_t row = place.row;
        const std::int64_t i = place.first;
        // Float64 has only a bias.
        if (kItems == 1 && output.type == X_DOUBLE) {
            output(row).At<double>(i) =
                sums(row).At<double>(i) + (bias.data != nullptr ? bias.At<double>(i) : 0);
            return;
        }
        using Pack = math::Pack<float, kItems>;
        const auto at = [&](const core::Row& items) {
            return items.data != nullptr ? math::PackAt<kItems>(items, i) : Pack{};
        };
        const Pack ownSums = at(sums(row)), biases = at(bias), gates = at(gateSums(row)),
                   gateBiases = at(gateBias);
        Pack results = at(residual(row));
#pragma unroll
        for (int item = 0; item < kItems; ++item) {
            const float sum = ownSums.items[item] + biases.items[item];
            const float gate = gateSums.IsPresent() ? gates.items[item] + gateBiases.items[item] : sum;
            results.items[item] += Activate(activation, gate) * (gateSums.IsPresent() ? sum : 1);
        }
        math::SetPack(output(row), i, results);
    }
};

template <int kItems>
void LaunchEpilogue(const Epilogue& epilogue, CUstream_st* stream) {
    const std::int64_t packs = epilogue.output.length / kItems;
    detail::Loop loop;
    loop.Add(packs, {.first = 1, .output = 1});
    loop.Add(epilogue.output.outer, {.output = packs, .row = 1});
    detail::LaunchLoop("Dense: the epilogue", loop, FinishPack<kItems>{epilogue}, stream);
}

}  // namespace

void RunEpilogue(const core::Stages& stages, const Epilogue& epilogue) {
    if (!stages.IsRunning()) return;
    constexpr int kItems = 8;
    const auto areAligned = [](const auto&... rows) { return (core::IsAligned(rows, kItems) && ...); };
    const bool isInPacks = epilogue.output.type != X_DOUBLE &&
                           areAligned(epilogue.sums, epilogue.output, epilogue.bias, epilogue.gateSums,
                                      epilogue.gateBias, epilogue.residual);
    (isInPacks ? LaunchEpilogue<kItems> : LaunchEpilogue<1>)(epilogue, stages.GpuStream());
}

}  // namespace kbest::dense
