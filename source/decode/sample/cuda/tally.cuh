// A block's pass over a row, and its histogram of counts and masses. A block has a thread for each bin.
#pragma once

#include "decode/sample/whole_row.h"
#include "select/cuda/row.cuh"

namespace kbest::sampling {

inline constexpr int kThreads = kBins;

template <class T>
__device__ select::Row<T> RowOf(const Problem& problem, std::int64_t row, unsigned first, unsigned words) {
    const core::Row logits = problem.logits(row);
    return select::Row<T>::Of(logits.Address<T>(first), logits.stride, words);
}

// Calls visit(logit, word) once for each word, in some thread. It may add calls whose logit is -inf.
template <class T, class Visit>
__device__ void ForEachWord(const select::Row<T>& row, const Visit& visit) {
    using Vector = select::Vector<T>;
    constexpr int kWidth = Vector::kWidth;
    constexpr int kLoads = 16 / kWidth;
    constexpr unsigned kMinusInfinities = select::Order<T>::kLeast * (sizeof(T) == 2 ? 0x10001U : 1U);
    const auto widen = [](select::Bits<T> bits) { return math::Widen(math::BitCast<T>(bits)); };
    const unsigned head = row.HeadItems();
    const unsigned vectors = row.WholeVectors();

#pragma unroll 1
    for (unsigned first = threadIdx.x; first < vectors; first += kLoads * kThreads) {
        Vector loaded[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const unsigned vector = first + i * kThreads;
            loaded[i] = {{kMinusInfinities, kMinusInfinities, kMinusInfinities, kMinusInfinities}};
            if (vector < vectors) loaded[i] = Vector::Load(row.Address(row.FirstWhole() + vector));
        }
#pragma unroll
        for (int i = 0; i < kLoads * kWidth; ++i) {
            visit(widen(loaded[i / kWidth][i % kWidth]),
                  head + (first + i / kWidth * kThreads) * kWidth + i % kWidth);
        }
    }

    // The row's two ends, or all of a strided one.
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < row.length - vectors * kWidth; i += kThreads) {
        const unsigned word = i < head ? i : i + vectors * kWidth;
        visit(widen(row.data[word * row.stride]), word);
    }
}

// In shared memory, where only 32-bit atomic additions are native.
struct Histogram {
    unsigned counts[kBins];
    unsigned lowMasses[kBins];
    unsigned highMasses[kBins];

    // Calls fill(add), which calls add(bin, weight) for the thread's words. Returns the tally of the thread's
    // own bin. All threads call it.
    template <class Fill>
    __device__ Tally Build(const Fill& fill) {
        const unsigned own = threadIdx.x;
        counts[own] = lowMasses[own] = highMasses[own] = 0;
        __syncthreads();

        // A run of words in one bin is added at once, so that rows of equal logits do not queue on it.
        unsigned runBin = 0;
        Tally run{};
        fill([&](unsigned bin, std::uint32_t weight) {
            if (bin != runBin) {
                Add(runBin, run);
                runBin = bin;
                run = {};
            }
            run = run + Tally{weight, 1};
        });
        Add(runBin, run);
        __syncthreads();
        return {std::uint64_t{highMasses[own]} << 32 | lowMasses[own], counts[own]};
    }

private:
    __device__ void Add(unsigned bin, Tally tally) {
        if (tally.count == 0) return;
        atomicAdd(&counts[bin], tally.count);
        const auto low = static_cast<unsigned>(tally.mass);
        const unsigned carry = atomicAdd(&lowMasses[bin], low) + low < low ? 1 : 0;
        const unsigned high = static_cast<unsigned>(tally.mass >> 32) + carry;
        if (high != 0) atomicAdd(&highMasses[bin], high);
    }
};

// A thread's part of the tally of a row, or of a piece of one.
struct TallyShare {
    Tally bin;
    std::uint64_t minPMass;  // of any words; only the block's sum has a meaning
};

template <class T>
__device__ TallyShare TallyWords(const select::Row<T>& row, const RowDraw& draw, Histogram& histogram) {
    std::uint64_t minPMass = 0;
    const Tally bin = histogram.Build([&](const auto& add) {
        ForEachWord(row, [&](float logit, unsigned /*word*/) {
            const std::uint32_t depth = draw.Gauge().Depth(logit);
            if (depth >= kZeroDepth) return;
            const std::uint32_t weight = WeightAt(depth);
            if (weight >= draw.LeastWeight()) minPMass += weight;
            add(depth >> kBinShift, weight);
        });
    });
    return {bin, minPMass};
}

}  // namespace kbest::sampling
