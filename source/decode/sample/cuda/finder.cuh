// A block's radix select by rank or by mass, within one bin of a row.
#pragma once

#include <kbest/block/reduce.cuh>
#include <kbest/block/scan.cuh>

#include "decode/sample/cuda/tally.cuh"

namespace kbest::sampling {

// The keys that shared memory holds. With more candidates than that, the block reads the row again instead.
inline constexpr unsigned kListCapacity = 4096;

// A bin of a histogram.
struct Bin {
    unsigned index;
    Tally before;  // of all the words that rank above it
    Tally own;
};

// A tally as the three words that a warp shuffles, with no padding.
struct SplitTally {
    unsigned lowMass;
    unsigned highMass;
    unsigned count;

    __device__ static SplitTally Of(Tally tally) {
        return {static_cast<unsigned>(tally.mass), static_cast<unsigned>(tally.mass >> 32), tally.count};
    }
    __device__ Tally Joined() const { return {std::uint64_t{highMass} << 32 | lowMass, count}; }
    __device__ SplitTally operator+(const SplitTally& other) const { return Of(Joined() + other.Joined()); }
};

struct FinderStorage {
    std::uint64_t list[kListCapacity];
    Histogram histogram;
    SplitTally scan[BlockExclusiveScanStorage(kThreads)];
    std::uint64_t sums[BlockReduceStorage(kThreads)];
    Bin chosen;
    unsigned extremes[4];
    unsigned listEnd;
};

// All threads make the same calls, and all but `depthBin_` is the same in each.
template <class T>
class Finder {
public:
    // `own` tallies the thread's bin of depth.
    __device__ Finder(const select::Row<T>& row, DepthGauge gauge, Tally own, FinderStorage& storage)
        : row_(row), gauge_(gauge), storage_(storage) {
        const ScanResult<Tally> scan = Scan(own);
        depthBin_ = {threadIdx.x, scan.before, own};
        all_ = scan.total;
    }

    __device__ Tally All() const { return all_; }

    __device__ std::uint64_t MassOf(std::uint32_t least) {
        std::uint64_t mass = 0;
        ForEachWord(row_, [&](float logit, unsigned /*word*/) {
            const std::uint32_t weight = WeightAt(gauge_.Depth(logit));
            mass += weight >= least ? weight : 0;
        });
        return BlockReduce(mass, SumOp{}, storage_.sums);
    }

    __device__ Located Locate(Target target) {
        Bin bin = Choose(depthBin_, target);
        Window window{bin.index, bin.index, 0, ~std::uint64_t{0}};
        bool isListed = bin.index >= firstListedBin_ && bin.index < endListedBin_;
        bool isWholeBin = true;
        while (true) {
            if (!isListed && bin.own.count <= kListCapacity) {
                List(window, bin, isWholeBin);
                isListed = true;
            }
            Tighten(window, isListed);
            if (window.least >= window.greatest) return {window.greatest, bin.before.mass};
            bin = Narrow(window, isListed, bin.before, target);
            isWholeBin = false;
        }
    }

private:
    // The candidates are the words in these bins of depth whose keys lie in this range, ends included.
    struct Window {
        unsigned firstBin;
        unsigned lastBin;
        std::uint64_t least;
        std::uint64_t greatest;
    };

    __device__ ScanResult<Tally> Scan(Tally own) const {
        const ScanResult<SplitTally> scan =
            BlockExclusiveScan(SplitTally::Of(own), SumOp{}, SplitTally{}, storage_.scan);
        return {scan.before.Joined(), scan.total.Joined()};
    }

    // The one bin that holds the target, from the thread that has it.
    __device__ Bin Choose(const Bin& own, Target target) const {
        if (!target.IsIn(own.before) && target.IsIn(own.before + own.own)) storage_.chosen = own;
        __syncthreads();
        const Bin chosen = storage_.chosen;
        __syncthreads();
        return chosen;
    }

    // Calls visit(key) for each candidate.
    template <class Visit>
    __device__ void ForEachCandidate(const Window& window, bool isListed, const Visit& visit) const {
        // Both are exact, so comparing with them agrees with the truncated depth.
        const auto shallowest = static_cast<float>(window.firstBin << kBinShift);
        const auto tooDeep = static_cast<float>((window.lastBin + 1) << kBinShift);
        const auto test = [&](float logit, unsigned word) {
            const float depth = gauge_.Unrounded(logit);
            if (depth < shallowest || depth >= tooDeep) return;
            const std::uint64_t key = KeyOf(logit, word);
            if (key >= window.least && key <= window.greatest) visit(key);
        };
        if (!isListed) return ForEachWord(row_, test);
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < listSize_; i += kThreads)
            test(LogitOf(storage_.list[i]), ~static_cast<unsigned>(storage_.list[i]));
    }

    // Copies the candidates to the list. Later targets lie no deeper, so if the bins above fit as well, they
    // are taken along, and the row is not read again.
    __device__ void List(Window window, const Bin& bin, bool isWholeBin) {
        const bool takesAllAbove = isWholeBin && bin.before.count + bin.own.count <= kListCapacity;
        if (takesAllAbove) window.firstBin = 0;
        listSize_ = bin.own.count + (takesAllAbove ? bin.before.count : 0);
        firstListedBin_ = window.firstBin;
        endListedBin_ = isWholeBin ? window.lastBin + 1 : 0;

        if (threadIdx.x == 0) storage_.listEnd = 0;
        __syncthreads();
        ForEachCandidate(window, false, [&](std::uint64_t key) {
            storage_.list[atomicAdd(&storage_.listEnd, 1) % kListCapacity] = key;
        });
        __syncthreads();
    }

    // Closes the range in on the candidates' logits and on their words. One candidate leaves one key.
    __device__ void Tighten(Window& window, bool isListed) const {
        // The greatest upper and lower halves of the keys, then of their complements.
        unsigned extremes[4] = {};
        if (threadIdx.x < 4) storage_.extremes[threadIdx.x] = 0;
        __syncthreads();
        ForEachCandidate(window, isListed, [&](std::uint64_t key) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                extremes[i] =
                    max(extremes[i], static_cast<unsigned>((i < 2 ? key : ~key) >> (i % 2 == 0 ? 32 : 0)));
        });
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const unsigned extreme = WarpReduce(extremes[i], MaxOp{});
            if (LaneId() == 0 && extreme != 0) atomicMax(&storage_.extremes[i], extreme);
        }
        __syncthreads();
        const auto joined = [&](int i) {
            return std::uint64_t{storage_.extremes[i]} << 32 | storage_.extremes[i + 1];
        };
        window.greatest = MinOp{}(window.greatest, joined(0));
        window.least = MaxOp{}(window.least, ~joined(2));
    }

    // Cuts the range into kBins or fewer equal parts, best first, and keeps the target's. Its barriers also
    // keep the next Tighten from clearing what a thread still reads.
    __device__ Bin Narrow(Window& window, bool isListed, Tally before, Target target) const {
        constexpr int kBinBits = 10;
        static_assert(1 << kBinBits == kBins);
        const int shift =
            max(64 - __clzll(static_cast<long long>(window.greatest - window.least)) - kBinBits, 0);
        const Tally own = storage_.histogram.Build([&](const auto& add) {
            ForEachCandidate(window, isListed, [&](std::uint64_t key) {
                add(static_cast<unsigned>((window.greatest - key) >> shift), WeightOf(key, gauge_));
            });
        });
        const Bin bin = Choose({threadIdx.x, before + Scan(own).before, own}, target);
        window.greatest -= std::uint64_t{bin.index} << shift;
        window.least =
            window.greatest - MinOp{}(window.greatest - window.least, (std::uint64_t{1} << shift) - 1);
        return bin;
    }

    select::Row<T> row_;
    DepthGauge gauge_;
    FinderStorage& storage_;
    Bin depthBin_;
    Tally all_;
    unsigned listSize_ = 0;
    // The bins of depth that the list holds in full.
    unsigned firstListedBin_ = 0;
    unsigned endListedBin_ = 0;
};

}  // namespace kbest::sampling
