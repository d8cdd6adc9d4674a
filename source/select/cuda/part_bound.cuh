// A bound for the best items of a row that a whole cluster reads, in a fixed and small number of steps.
//
// Threads hint at keys, which raise the maxima of disjoint parts. The parts form teams of 32, and a warp
// finds the key that a quota of its team's parts reach. If every team reaches a key, then so do teams x quota
// items.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/cluster.cuh"
#include "select/cuda/item.cuh"
#include "select/cuda/sizes.h"
#include "select/paths.h"

namespace kbest::select {

// The greatest of 32 keys in shared memory that `quota` of them reach. Each lane has one as its `own`.
__device__ inline unsigned KeyOfRank(const unsigned* keys, unsigned own, unsigned quota) {
    // The borrow of a subtraction counts a lesser key, in two instructions. Four chains, since one would wait
    // on itself.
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

// It finds one bound. All threads of the cluster make the same calls, but for Hint.
template <class Cluster = select::Cluster>
class PartBound {
public:
    struct Result {
        unsigned key;
        bool isTied;  // many parts have this very key, so a great many items may
    };

    // `storage` has PartBoundSize(quorum) numbers, and is aligned to 16 bytes.
    __device__ PartBound(const Quorum& quorum, unsigned* storage) : quorum_(quorum), storage_(storage) {}

    // Comes first, and a barrier after it. It clears `count` bounds that lie one after another.
    __device__ void Clear(unsigned count) const {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < count * PartBoundSize(quorum_) / 4; i += blockDim.x)
            reinterpret_cast<uint4*>(storage_)[i] = {};
    }

    // Says that an item has this key. No item is hinted twice. Neighbouring numbers go to different teams, so
    // that a sorted row is bounded as tightly as a random one.
    __device__ void Hint(unsigned number, unsigned key) const {
        atomicMax(PartsOf(number & (Teams() - 1)) + (number >> quorum_.teamShift) % kWarpSize, key);
    }

    // The greatest key that the quorum's number of teams reach. Other blocks read this one's parts until they
    // pass their next cluster barrier.
    __device__ Result Find() const {
        Cluster::Sync();
        // Blocks share one narrow link. Where all of them reading all parts would choke it, each ranks some
        // teams.
        const bool sharesTeams = Cluster::Size() > 1 && Teams() * Cluster::Size() * Cluster::Size() >= 1024;
        const unsigned shift = sharesTeams ? Cluster::SizeShift() : 0;
        bool isTied = false;
#pragma unroll 1
        for (unsigned team = (UniformWarpId() << shift) + (sharesTeams ? Cluster::Rank() : 0); team < Teams();
             team += blockDim.x / kWarpSize << shift)
            isTied |= RankTeam(team);
        if (sharesTeams) {
            Cluster::Sync();
            if (threadIdx.x < Teams()) {
                const uint2 result = *Cluster::At(ResultOf(threadIdx.x), threadIdx.x & (Cluster::Size() - 1));
                storage_[threadIdx.x] = result.x;
                isTied = result.y != 0 || isTied;
            }
        }
        isTied = __syncthreads_or(isTied) != 0;
        if (Teams() == 1) return {storage_[0], isTied};
        if (quorum_.teams == Teams())
            return {WarpReduce(storage_[LaneId() & (Teams() - 1)], MinOp{}), isTied};
        return {KeyOfRank(storage_, storage_[LaneId()], quorum_.teams), isTied};
    }

    // The bound that lies so many after this one in the storage.
    __device__ PartBound After(unsigned count) const {
        return {quorum_, storage_ + count * PartBoundSize(quorum_)};
    }

    __device__ unsigned Parts() const { return kWarpSize << quorum_.teamShift; }

private:
    __device__ unsigned Teams() const { return 1U << quorum_.teamShift; }
    __device__ unsigned* PartsOf(unsigned team) const { return storage_ + kWarpSize + team * kTeamPitch; }
    __device__ uint2* ResultOf(unsigned team) const {
        return reinterpret_cast<uint2*>(PartsOf(team) + 2 * kWarpSize);
    }

    // Returns whether many of the team's parts tie at its key.
    __device__ bool RankTeam(unsigned team) const {
        unsigned* parts = PartsOf(team);
        const unsigned own = Cluster::template Fold<unsigned>(parts + LaneId(), MaxOp{});
        if (Cluster::Size() > 1) {
            parts += kWarpSize;
            parts[LaneId()] = own;
            __syncwarp();
        }
        const unsigned key = KeyOfRank(parts, own, quorum_.quota);
        const bool isTied = __popc(__ballot_sync(kFullWarp, own == key)) > kWarpSize / 4;
        if (LaneId() == 0) {
            storage_[team] = key;
            if (Cluster::Size() > 1) *ResultOf(team) = {key, isTied ? 1U : 0U};
        }
        return isTied;
    }

    Quorum quorum_;
    unsigned* storage_;
};

// A bound in two rounds: its key, and only among many ties the index of the last one that is needed.
class ItemBound {
public:
    // `storage` has room for two PartBounds.
    __device__ ItemBound(const Quorum& quorum, unsigned* storage)
        : keys(quorum, storage), ties(keys.After(1)) {}

    __device__ void Clear() const { keys.Clear(2); }

    // The keys have been hinted. hintTies(key) hints at the same items again: with kAbove, or else with TieAt
    // if they have that key.
    template <class HintTies>
    __device__ Item<unsigned> Find(HintTies hintTies) const {
        const auto found = keys.Find();
        if (__builtin_expect(!found.isTied, true)) return {0, found.key};
        CountPath(Path::GpuBoundCutTies);
        hintTies(found.key);
        return {ties.Find().key, found.key};
    }

    static constexpr unsigned kAbove = ~0U;
    // For an item at this index or before it.
    __device__ static unsigned TieAt(unsigned index) { return ~index; }

    PartBound<> keys;
    PartBound<> ties;
};

}  // namespace kbest::select
