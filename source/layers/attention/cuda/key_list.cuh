// The keys that one warp multiplies with a run of its rows, as a list.
//
// Lanes 4r to 4r + 3 have the warp's row r. A run is neighbouring rows that see the same positions of one
// sentence. Its list begins with the keys that all its members share. In a step, beams part at some position,
// and from there on the list has one entry for each position and member. The last of those are the new keys.
#pragma once

#include <kbest/block/warp.cuh>

#include "core/math/mma.cuh"
#include "layers/attention/cuda/kernels.cuh"

namespace kbest::attention {

inline constexpr int kMostWarpRows = kWarpSize / math::kRowLanes;

// A whole warp makes each call.
class KeyList {
public:
    static constexpr int kAllMembers = -1;

    struct Entry {
        int position;
        int member;
    };

    // For the longest run that starts at row `first`, of the warp's `rows`. `own` is the span of the lane's
    // row.
    __device__ KeyList(const Problem& problem, const Span& own, int first, int rows)
        : p_(problem), own_(own), first_(first) {
        const Span leader = Shuffle(own, first * math::kRowLanes);
        const Sight sight = SightOf(leader, p_.window);
        const Sight ownSight = SightOf(own, p_.window);
        const bool isStep = p_.newKeys.IsPresent();
        const bool isAlike = own.start == leader.start && own.layerStride == leader.layerStride &&
                             ownSight.begin == sight.begin && ownSight.end == sight.end &&
                             (isStep || (own.ancestry == leader.ancestry && own.beam == leader.beam));
        const unsigned others = __ballot_sync(kFullWarp, !isAlike) >> first * math::kRowLanes;
        members_ = min(others != 0 ? (__ffs(static_cast<int>(others)) - 1) / math::kRowLanes : kMostWarpRows,
                       rows - first);
        start_ = p_.memory.Offset(leader, 0, 0);
        begin_ = sight.begin;
        const int positions = max(sight.end - sight.begin, 0);
        shared_ = isStep && positions > 0 ? CountShared(positions - 1) : positions;
        size_ = shared_ + members_ * (positions - shared_);
    }

    [[nodiscard]] __device__ int Members() const { return members_; }
    [[nodiscard]] __device__ int Size() const { return size_; }
    // The entries from here on are the members' new keys, which are not in the memory yet.
    [[nodiscard]] __device__ int FirstNew() const { return size_ > shared_ ? size_ - members_ : size_; }

    [[nodiscard]] __device__ Entry At(int index) const {
        if (index < shared_) return {begin_ + index, kAllMembers};
        const int past = members_ == 1 ? index - shared_ : (index - shared_) / members_;
        return {begin_ + shared_ + past, index - shared_ - past * members_};
    }

    // From Memory::keys or Memory::values. The ancestry is read only if the entry `isStored`, and otherwise
    // this is where the member's new key belongs.
    [[nodiscard]] __device__ std::uintptr_t OffsetOf(const Entry& entry, bool isStored) const {
        const int beam = BeamOf(max(entry.member, 0), entry.position, isStored);
        return start_ + entry.position * p_.memory.positionStride + beam * p_.memory.beamStride;
    }

private:
    [[nodiscard]] __device__ int BeamOf(int member, int position, bool readsAncestry) const {
        const int lane = (first_ + member) * math::kRowLanes;
        const int* const ancestry = Shuffle(own_.ancestry, lane);
        const int beam = Shuffle(own_.beam, lane);
        return readsAncestry && ancestry != nullptr ? core::LoadSettled(ancestry + position) : beam;
    }

    // How many of the first `positions` come before any at which two members have different ancestors.
    [[nodiscard]] __device__ int CountShared(int positions) const {
        if (members_ == 1) return positions;
#pragma unroll 1
        for (int done = 0; done < positions; done += kWarpSize) {
            const bool isSeen = done + LaneId() < positions;
            int beams[kMostWarpRows];
#pragma unroll
            for (int i = 0; i < kMostWarpRows; ++i)
                beams[i] = i < members_ ? BeamOf(i, begin_ + done + LaneId(), isSeen) : 0;
            bool differs = false;
#pragma unroll
            for (int i = 1; i < kMostWarpRows; ++i) differs |= i < members_ && beams[i] != beams[0];
            const unsigned parted = __ballot_sync(kFullWarp, isSeen && differs);
            if (parted != 0) return done + __ffs(static_cast<int>(parted)) - 1;
        }
        return positions;
    }

    const Problem& p_;
    const Span& own_;
    int first_;
    int members_;
    std::uintptr_t start_;
    int begin_;   // the first position
    int shared_;  // entries
    int size_;
};

}  // namespace kbest::attention
