// A bound for the best items of a row that a whole cluster reads, in a fixed and small number of steps.
//
// Threads report keys, which raise the maxima of the row's parts. The parts come in sets of 32, and a warp
// finds the greatest key that `quota` parts of its set reach. If s sets reach a key, s x quota items do.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/cluster.cuh"
#include "select/cuda/item.cuh"
#include "select/cuda/sizes.h"
#include "select/paths.h"

namespace kbest::select {

// The greatest of 32 keys in shared memory that `quota` of them reach. Each lane has one as its `own`.
__device__ inline unsigned KeyOfRank(const unsigned* keys, unsigned own, unsigned quota) {
    // The borrow of a subtraction counts a lesser key in two instructions. Four counters hide their latency.
    unsigned reach[4] = {kWarpSize};
    const auto count = [&](unsigned key, unsigned& counter) {
        asm("{ .reg .u32 t; sub.cc.u32 t, %1, %2; subc.u32 %0, %0, 0; }"
            : "+r"(counter)
            : "r"(key), "r"(own));
    };
#pragma unroll
    for (int i = 0; i < kWarpSize / 4; ++i) {
        const uint4 four = reinterpret_cast<const uint4*>(keys)[i];
        count(four.x, reach[0]);
        count(four.y, reach[1]);
        count(four.z, reach[2]);
        count(four.w, reach[3]);
    }
    return WarpReduce(reach[0] + reach[1] + reach[2] + reach[3] >= quota ? own : 0U, MaxOp{});
}

// An object finds one bound. All threads of the cluster make the same calls, except for Hint.
template <class Cluster = select::Cluster>
class PartBound {
public:
    struct Result {
        unsigned key;
        bool isTied;  // many parts have exactly this key, so a great many items may tie at it
    };

    // `storage` has PartBoundSize(quorum) numbers, and is aligned to 16 bytes.
    __device__ PartBound(const Quorum& quorum, unsigned* storage) : quorum_(quorum), storage_(storage) {}

    // Call it first, with a barrier after it. It clears `count` PartBounds that lie one after another.
    __device__ void Clear(unsigned count) const {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < count * PartBoundSize(quorum_) / 4; i += blockDim.x)
            reinterpret_cast<uint4*>(storage_)[i] = {};
    }

    // Reports an item's key to part `number`, modulo Parts(). No item may be reported twice. Neighbouring
    // numbers lie in different sets, so that a sorted row is bounded as tightly as a random one.
    __device__ void Hint(unsigned number, unsigned key) const {
        atomicMax(PartsOf(number & (Sets() - 1)) + (number >> quorum_.setShift) % kWarpSize, key);
    }

    // The greatest key that meets the quorum. Other blocks read these parts until the next cluster barrier.
    __device__ Result Find() const {
        Cluster::Sync();
        // Reads between blocks have little bandwidth. Where every block reading every set would saturate it,
        // the blocks split the sets and exchange their results.
        const bool splitsSets = Cluster::Size() > 1 && Sets() * Cluster::Size() * Cluster::Size() >= 1024;
        const unsigned shift = splitsSets ? Cluster::SizeShift() : 0;
        bool isTied = false;
#pragma unroll 1
        for (unsigned set = (UniformWarpId() << shift) + (splitsSets ? Cluster::Rank() : 0); set < Sets();
             set += blockDim.x / kWarpSize << shift)
            isTied |= RankSet(set);
        if (splitsSets) {
            Cluster::Sync();
            if (threadIdx.x < Sets()) {
                const uint2 result = *Cluster::At(ResultOf(threadIdx.x), threadIdx.x & (Cluster::Size() - 1));
                storage_[threadIdx.x] = result.x;
                isTied = result.y != 0 || isTied;
            }
        }
        isTied = __syncthreads_or(isTied) != 0;
        if (Sets() == 1) return {storage_[0], isTied};
        if (quorum_.sets == Sets()) return {WarpReduce(storage_[LaneId() & (Sets() - 1)], MinOp{}), isTied};
        return {KeyOfRank(storage_, storage_[LaneId()], quorum_.sets), isTied};
    }

    // The PartBound that lies `count` places after this one in the storage.
    __device__ PartBound After(unsigned count) const {
        return {quorum_, storage_ + count * PartBoundSize(quorum_)};
    }

    __device__ unsigned Parts() const { return kWarpSize << quorum_.setShift; }

private:
    __device__ unsigned Sets() const { return 1U << quorum_.setShift; }
    __device__ unsigned* PartsOf(unsigned set) const { return storage_ + kWarpSize + set * kSetPitch; }
    __device__ uint2* ResultOf(unsigned set) const {
        return reinterpret_cast<uint2*>(PartsOf(set) + 2 * kWarpSize);
    }

    // Stores the key that the set reaches, and returns whether many of its parts tie at that key.
    __device__ bool RankSet(unsigned set) const {
        unsigned* parts = PartsOf(set);
        const unsigned own = Cluster::template Fold<unsigned>(parts + LaneId(), MaxOp{});
        if (Cluster::Size() > 1) {
            parts += kWarpSize;
            parts[LaneId()] = own;
            __syncwarp();
        }
        const unsigned key = KeyOfRank(parts, own, quorum_.quota);
        const bool isTied = __popc(__ballot_sync(kFullWarp, own == key)) > kWarpSize / 4;
        if (LaneId() == 0) {
            storage_[set] = key;
            if (Cluster::Size() > 1) *ResultOf(set) = {key, isTied ? 1U : 0U};
        }
        return isTied;
    }

    Quorum quorum_;
    unsigned* storage_;
};

// A bound that is a whole item. The first round finds its key. Only if many items tie at that key, a second
// round finds the index of the last tie that is needed, by the same method with inverted indices as keys.
class ItemBound {
public:
    // `storage` has room for two PartBounds.
    __device__ ItemBound(const Quorum& quorum, unsigned* storage)
        : keys(quorum, storage), ties(keys.After(1)) {}

    __device__ void Clear() const { keys.Clear(2); }

    // Call it once the items have been reported to `keys`. reportTies(key) must report them again to `ties`:
    // as kAbove if they beat that key, and as TieAt(index) if they have it.
    template <class ReportTies>
    __device__ Item<unsigned> Find(ReportTies reportTies) const {
        const auto found = keys.Find();
        if (__builtin_expect(!found.isTied, true)) return {0, found.key};
        CountPath(Path::GpuBoundCutTies);
        reportTies(found.key);
        return {ties.Find().key, found.key};
    }

    static constexpr unsigned kAbove = ~0U;
    // The second round's key for a tied item at this index or before it.
    __device__ static unsigned TieAt(unsigned index) { return ~index; }

    PartBound<> keys;
    PartBound<> ties;
};

}  // namespace kbest::select
