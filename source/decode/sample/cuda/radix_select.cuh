// A cluster's radix select of one word of a row, by its rank or by a position in the cumulative weights. The
// first warp of each block reads the histograms, finds the same answer as in every other block, and
// broadcasts it to the block's other warps.
#pragma once

#include "decode/sample/cuda/digit_histogram.cuh"
#include "decode/sample/cuda/weigh.cuh"

namespace kbest::sampling {

struct SelectorStorage {
    DepthHistogram depths;
    DigitBins digits[2];
    alignas(16) std::byte broadcasts[2][32];
};

// All threads of the cluster make the same calls.
template <class T>
class RadixSelector {
public:
    // A barrier must follow.
    __device__ RadixSelector(const Slice<T>& slice, SelectorStorage& storage)
        : slice_(slice), storage_(*KeptInRegister(&storage)), digits_(storage_.digits) {
        storage_.depths.Clear();
    }

    // The row's greatest logit, or NaN if it has one. Only the first warp gets it. A barrier must follow.
    __device__ float Maximum() {
        unsigned best = 0;
        slice_.template ForEachVector<4>([&](const auto& vectors, unsigned /*step*/) {
#pragma unroll
            for (const Vector& vector : vectors) best = max(best, select::BestKey(vector, {.largest = true}));
        });
        digits_.AddToGreatest(best);
        // Where all lanes find nearly the same maximum, most of their words probably share a bin.
        isFlat_ = WarpReduce(best, MaxOp{}) - WarpReduce(best, MinOp{}) <= (sizeof(T) == 4 ? 1 << 16 : 0);
        digits_.Finish();
        if (!IsFirstWarp()) return 0;
        return Slice<T>::Widen(
            select::FromKey<T>(static_cast<select::Bits<T>>(digits_.Greatest()), {.largest = true}));
    }

    // The first word whose logit is the maximum. Only the first warp gets it.
    __device__ int BestWord(float maximum) {
        unsigned inverted = 0;
        slice_.template ForEachVector<1>([&](const auto& vectors, unsigned step) {
#pragma unroll
            for (int i = 0; i < kWidth; ++i) {
                const float logit = Slice<T>::Logit(vectors, i);
                if (logit == maximum || isnan(logit))
                    inverted = max(inverted, ~(slice_.FirstWordAt(step) + i));
            }
        });
        digits_.AddToGreatest(inverted);
        digits_.Finish();
        return IsFirstWarp() ? static_cast<int>(~digits_.Greatest()) : 0;
    }

    // Fills the depth histogram with the words that weigh at least `least`, and returns their totals. Select
    // can then find any of those words, but needs `withCounts` to find one by its rank.
    __device__ Totals FillHistogram(std::uint32_t least, LogitScaling scaling, bool withCounts) {
        scaling_ = scaling;
        (withCounts || isFlat_) ? AddTotalsToBins(slice_, scaling, DepthLimit(least), storage_.depths)
                                : AddWeightsToBins(slice_, scaling, DepthLimit(least), storage_.depths);
        storage_.depths.ScanGroups(withCounts);
        return Broadcast([&] { return storage_.depths.Total(); });
    }

    __device__ std::uint64_t SumWeightsFrom(std::uint32_t least) {
        std::uint64_t sum = 0;
        ForEachDepth(slice_, scaling_, DepthLimit(least), [&](const auto& depths) {
#pragma unroll
            for (const std::uint32_t depth : depths) sum += WeightAt(depth);
        });
        digits_.AddToSum(sum);
        digits_.Finish();
        return Broadcast([&] { return digits_.Sum(); });
    }

    // Finds the target's bin in the depth histogram, and narrows it by one 5-bit digit at each pass until one
    // word is left. The first digit is the next bits of the depth, and the later ones come from the key.
    __device__ Selected Select(Target target) {
        const Bin bin = Broadcast([&] { return storage_.depths.Find(target); });
        unsigned marks = MarkVectorsNear(bin.index);
        Remaining remaining{{0, ~std::uint64_t{0}}, bin.before};
        for (bool isFirstPass = true;; isFirstPass = false) {
            marks = CountDigits(marks, bin.index, remaining.keys, isFirstPass);
            digits_.Finish();
            remaining = Broadcast([&]() -> Remaining {
                const Bin digit = digits_.Find(target, remaining.before);
                const KeyRange keys = digits_.RangeOf(digit.index);
                const KeyRange limits =
                    isFirstPass ? remaining.keys : RangeOfDigit(remaining.keys, digit.index);
                return {{MaxOp{}(keys.least, limits.least), MinOp{}(keys.greatest, limits.greatest)},
                        digit.before};
            });
            if (remaining.keys.least == remaining.keys.greatest)
                return {remaining.keys.greatest, remaining.before.sum};
        }
    }

private:
    using Vector = select::Vector<T>;
    static constexpr int kWidth = Vector::kWidth;
    static constexpr int kDigitBits = 5;

    // The words still in question: those of the target's bin of depth whose keys lie in this range.
    struct Remaining {
        KeyRange keys;
        Totals before;
    };

    __device__ static bool IsFirstWarp() { return UniformWarpId() == 0; }

    // Calls compute() in the first warp, and returns its result to all threads of the block. It is a barrier.
    template <class Compute>
    __device__ auto Broadcast(const Compute& compute) {
        using Result = decltype(compute());
        static_assert(sizeof(Result) <= sizeof storage_.broadcasts[0]);
        Result* const place = reinterpret_cast<Result*>(storage_.broadcasts[broadcasts_++ % 2]);
        if (IsFirstWarp()) {
            const Result result = compute();
            if (LaneId() == 0) *place = result;
        }
        __syncthreads();
        return *place;
    }

    // Sets bit step % 32 for each of the thread's vectors that may hold a word of the bin. The test is on the
    // logits, with a margin for every rounding. If a bound overflows, every vector is marked.
    __device__ unsigned MarkVectorsNear(unsigned bin) const {
        constexpr auto kHalfBin = static_cast<float>(1 << (kBinShift - 1));
        const float halfBin = kHalfBin / scaling_.scale;
        const float below = static_cast<float>(2 * bin + 1) * halfBin;
        const float middle = scaling_.maximum - below;
        const float reach = halfBin + (fabsf(scaling_.maximum) + below) * 0x1p-20F;
        unsigned marks = 0;
        slice_.template ForEachVector<4>([&]<int kVectors>(const Vector(&vectors)[kVectors], unsigned step) {
#pragma unroll
            for (int v = 0; v < kVectors; ++v) {
                bool isNear = false;
#pragma unroll
                for (int i = 0; i < kWidth; ++i)
                    isNear |= !(fabsf(Slice<T>::Logit(vectors, v * kWidth + i) - middle) > reach);
                if (isNear) marks |= 1U << (step + v) % 32;
            }
        });
        return marks;
    }

    __device__ static int ShiftOf(const KeyRange& keys) {
        return max(64 - __clzll(static_cast<long long>(keys.greatest - keys.least)) - kDigitBits, 0);
    }
    __device__ static KeyRange RangeOfDigit(const KeyRange& keys, unsigned digit) {
        const std::uint64_t greatest = keys.greatest - (std::uint64_t{digit} << ShiftOf(keys));
        return {greatest - MinOp{}(greatest - keys.least, (std::uint64_t{1} << ShiftOf(keys)) - 1), greatest};
    }

    // Adds the words still in question to the digit histogram. It reads only the marked vectors, and returns
    // the marks of those that held such a word. Consecutive words with one digit are added together, so that
    // many equal logits do not contend for one bin's atomics.
    __device__ unsigned CountDigits(unsigned marks, unsigned bin, const KeyRange& keys,
                                    bool isByDepth) const {
        const int shift = ShiftOf(keys);
        const float lowest = isByDepth ? -FLT_MAX : LogitOf(keys.least);
        const float highest = isByDepth ? FLT_MAX : LogitOf(keys.greatest);
        unsigned kept = 0;
        unsigned lastDigit = 0;
        KeyStats pending{};
#pragma unroll 1
        for (; marks != 0; marks &= marks - 1) {
#pragma unroll 1
            for (unsigned step = __ffs(static_cast<int>(marks)) - 1; slice_.Has(step); step += 32) {
                ForEachOfBin(step, bin, lowest, highest, [&](float logit, unsigned word) {
                    const std::uint64_t key = KeyOf(logit, word);
                    if (key < keys.least || key > keys.greatest) return;
                    const std::uint32_t depth = scaling_.Depth(logit);
                    const unsigned digit = isByDepth ? depth >> (kBinShift - kDigitBits) & 31
                                                     : static_cast<unsigned>((keys.greatest - key) >> shift);
                    if (digit != lastDigit && pending.totals.count != 0) {
                        digits_.Add(lastDigit, pending);
                        pending = {};
                    }
                    lastDigit = digit;
                    pending.Include(key, WeightAt(depth));
                    kept |= 1U << step % 32;
                });
            }
        }
        if (pending.totals.count != 0) digits_.Add(lastDigit, pending);
        return kept;
    }

    // Calls visit(logit, word) for the words of one vector that are in the bin and between two logits.
    template <class Visit>
    __device__ void ForEachOfBin(unsigned step, unsigned bin, float lowest, float highest,
                                 const Visit& visit) const {
        const Vector vectors[1] = {slice_.VectorAt(step)};
        // Both limits are exact, so comparing with them agrees with the truncated depth.
        const auto shallowest = static_cast<float>(bin << kBinShift);
        const auto tooDeep = static_cast<float>((bin + 1) << kBinShift);
        unsigned hits = 0;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
            const float logit = Slice<T>::Logit(vectors, i);
            const float depth = scaling_.UnroundedDepth(logit);
            if (depth >= shallowest && depth < tooDeep && logit >= lowest && logit <= highest)
                hits |= 1U << i;
        }
#pragma unroll 1
        for (; hits != 0; hits &= hits - 1) {
            const int hit = __ffs(static_cast<int>(hits)) - 1;
            float logit = Slice<T>::Logit(vectors, 0);
#pragma unroll
            for (int i = 1; i < kWidth; ++i) logit = i == hit ? Slice<T>::Logit(vectors, i) : logit;
            visit(logit, slice_.FirstWordAt(step) + hit);
        }
    }

    const Slice<T>& slice_;
    SelectorStorage& storage_;
    DigitHistogram digits_;
    LogitScaling scaling_{};
    bool isFlat_ = false;
    unsigned broadcasts_ = 0;
};

}  // namespace kbest::sampling
