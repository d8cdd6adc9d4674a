// A cluster's radix select by rank or by mass. The first warp of each block makes the decisions, the same in
// every block, and hands them to the other warps.
#pragma once

#include "decode/sample/cuda/survey.cuh"
#include "decode/sample/cuda/tally.cuh"

namespace kbest::sampling {

struct FinderStorage {
    DepthHistogram depths;
    SurveyBins surveys[2];
    alignas(16) std::byte decisions[2][32];
};

// All threads of the cluster make the same calls.
template <class T>
class Finder {
public:
    // A barrier must follow.
    __device__ Finder(const Slice<T>& slice, FinderStorage& storage)
        : slice_(slice), storage_(*KeptInRegister(&storage)), surveyor_(storage_.surveys) {
        storage_.depths.Clear();
    }

    // The greatest logit, of which NaN is the greatest. Only the first warp gets it, and a barrier must
    // follow.
    __device__ float Maximum() {
        unsigned best = 0;
        slice_.template ForEachVector<4>([&](const auto& vectors, unsigned /*step*/) {
#pragma unroll
            for (const Vector& vector : vectors) best = max(best, select::BestKey(vector, {.largest = true}));
        });
        surveyor_.AddToGreatest(best);
        // Where all lanes find nearly the same maximum, most of their words probably share a bin.
        isFlat_ = WarpReduce(best, MaxOp{}) - WarpReduce(best, MinOp{}) <= (sizeof(T) == 4 ? 1 << 16 : 0);
        surveyor_.Finish();
        if (!IsFirstWarp()) return 0;
        return Slice<T>::Widen(
            select::FromKey<T>(static_cast<select::Bits<T>>(surveyor_.Greatest()), {.largest = true}));
    }

    // The first word with that logit. Only the first warp gets it.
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
        surveyor_.AddToGreatest(inverted);
        surveyor_.Finish();
        return IsFirstWarp() ? static_cast<int>(~surveyor_.Greatest()) : 0;
    }

    // Tallies the words that weigh at least so much. Locate then finds any of them; by rank only
    // `withCounts`.
    __device__ Tally TallyFrom(std::uint32_t least, DepthGauge gauge, bool withCounts) {
        gauge_ = gauge;
        (withCounts || isFlat_) ? TallyCounted(slice_, gauge, DepthLimit(least), storage_.depths)
                                : TallyWeights(slice_, gauge, DepthLimit(least), storage_.depths);
        storage_.depths.Publish(withCounts);
        return Decide([&] { return storage_.depths.Total(); });
    }

    __device__ std::uint64_t MassOf(std::uint32_t least) {
        std::uint64_t mass = 0;
        ForEachDepth(slice_, gauge_, DepthLimit(least), [&](const auto& depths) {
#pragma unroll
            for (const std::uint32_t depth : depths) mass += WeightAt(depth);
        });
        surveyor_.AddToMass(mass);
        surveyor_.Finish();
        return Decide([&] { return surveyor_.Mass(); });
    }

    // The target's bin of depth is cut into 32 by depth, and then again and again by key, until one word is
    // left.
    __device__ Located Locate(Target target) {
        const Bin bin = Decide([&] { return storage_.depths.Find(target); });
        unsigned marks = MarkNear(bin.index);
        Window window{{0, ~std::uint64_t{0}}, bin.before};
        for (bool isFirstCut = true;; isFirstCut = false) {
            marks = Cut(marks, bin.index, window.keys, isFirstCut);
            surveyor_.Finish();
            window = Decide([&]() -> Window {
                const Bin part = surveyor_.Find(target, window.before);
                const KeyRange keys = surveyor_.RangeOf(part.index);
                const KeyRange limits = isFirstCut ? window.keys : PartOf(window.keys, part.index);
                return {{MaxOp{}(keys.least, limits.least), MinOp{}(keys.greatest, limits.greatest)},
                        part.before};
            });
            if (window.keys.least == window.keys.greatest) return {window.keys.greatest, window.before.mass};
        }
    }

private:
    using Vector = select::Vector<T>;
    static constexpr int kWidth = Vector::kWidth;
    static constexpr int kCutBits = 5;

    // The candidates are the words of one bin of depth whose keys lie in a range.
    struct Window {
        KeyRange keys;
        Tally before;
    };

    __device__ static bool IsFirstWarp() { return UniformWarpId() == 0; }

    // What decide() returns in the first warp, for all threads. It is a barrier.
    template <class Decision>
    __device__ auto Decide(const Decision& decide) {
        using Result = decltype(decide());
        static_assert(sizeof(Result) <= sizeof storage_.decisions[0]);
        Result* const place = reinterpret_cast<Result*>(storage_.decisions[decisions_++ % 2]);
        if (IsFirstWarp()) {
            const Result result = decide();
            if (LaneId() == 0) *place = result;
        }
        __syncthreads();
        return *place;
    }

    // Sets bit step % 32 for each of the thread's vectors that may hold a word of the bin. The test is on the
    // logits, with a margin for every rounding. If a figure overflows, all pass.
    __device__ unsigned MarkNear(unsigned bin) const {
        constexpr auto kHalfBin = static_cast<float>(1 << (kBinShift - 1));
        const float halfBin = kHalfBin / gauge_.scale;
        const float below = static_cast<float>(2 * bin + 1) * halfBin;
        const float middle = gauge_.maximum - below;
        const float reach = halfBin + (fabsf(gauge_.maximum) + below) * 0x1p-20F;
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
        return max(64 - __clzll(static_cast<long long>(keys.greatest - keys.least)) - kCutBits, 0);
    }
    __device__ static KeyRange PartOf(const KeyRange& keys, unsigned part) {
        const std::uint64_t greatest = keys.greatest - (std::uint64_t{part} << ShiftOf(keys));
        return {greatest - MinOp{}(greatest - keys.least, (std::uint64_t{1} << ShiftOf(keys)) - 1), greatest};
    }

    // Surveys the candidates among the marked vectors, and returns the marks of those that had any. Words
    // that follow one another in one part are added at once, so that a flood of ties does not queue on it.
    __device__ unsigned Cut(unsigned marks, unsigned bin, const KeyRange& keys, bool isByDepth) const {
        const int shift = ShiftOf(keys);
        const float lowest = isByDepth ? -FLT_MAX : LogitOf(keys.least);
        const float highest = isByDepth ? FLT_MAX : LogitOf(keys.greatest);
        unsigned kept = 0;
        unsigned lastPart = 0;
        Findings pending{};
#pragma unroll 1
        for (; marks != 0; marks &= marks - 1) {
#pragma unroll 1
            for (unsigned step = __ffs(static_cast<int>(marks)) - 1; slice_.Has(step); step += 32) {
                ForEachOfBin(step, bin, lowest, highest, [&](float logit, unsigned word) {
                    const std::uint64_t key = KeyOf(logit, word);
                    if (key < keys.least || key > keys.greatest) return;
                    const std::uint32_t depth = gauge_.Depth(logit);
                    const unsigned part = isByDepth ? depth >> (kBinShift - kCutBits) & 31
                                                    : static_cast<unsigned>((keys.greatest - key) >> shift);
                    if (part != lastPart && pending.tally.count != 0) {
                        surveyor_.Add(lastPart, pending);
                        pending = {};
                    }
                    lastPart = part;
                    pending.Include(key, WeightAt(depth));
                    kept |= 1U << step % 32;
                });
            }
        }
        if (pending.tally.count != 0) surveyor_.Add(lastPart, pending);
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
            const float depth = gauge_.Unrounded(logit);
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
    FinderStorage& storage_;
    Surveyor surveyor_;
    DepthGauge gauge_{};
    bool isFlat_ = false;
    unsigned decisions_ = 0;
};

}  // namespace kbest::sampling
