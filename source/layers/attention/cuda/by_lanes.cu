// Attention by plain arithmetic: a warp for each row and head, or several that split its positions when there
// are few.
//
// A group of neighbouring lanes holds one position, with eight items of the head in each lane. Every group
// keeps a softmax of its own over the positions that it has seen, and those are merged at the end.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <cfloat>

#include "core/math/exp.cuh"
#include "core/math/integer.h"
#include "core/math/packs.cuh"
#include "core/numbers.h"
#include "layers/attention/cuda/kernels.cuh"

namespace kbest::attention {
namespace {

constexpr int kLaneItems = 8;
constexpr int kPositionsInFlight = 4;  // for each group

using Items = math::Pack<float, kLaneItems>;

struct Division {
    int groupShift;  // a group has 2^groupShift lanes
    int splitShift;  // and a row's head has 2^splitShift warps
};

// A lane's part of one head, as it lies in memory. Items past the head's end are 0.
template <class T, bool kIsAligned>
struct HeadPart {
    static constexpr int kVectors = kLaneItems / math::kVectorItems<T>;
    using Narrow = math::Pack<T, kLaneItems>;

    uint4 vectors[kVectors] = {};

    // `count` is how many of the items are in the head.
    __device__ static HeadPart Load(const void* address, int count) {
        HeadPart part;
        if constexpr (kIsAligned) {
#pragma unroll
            for (int i = 0; i < kVectors; ++i) {
                const uint4* const vector = static_cast<const uint4*>(address) + i;
                if (count > 0) part.vectors[i] = __ldca(vector);
            }
        } else {
            Narrow items = {};
#pragma unroll
            for (int i = 0; i < kLaneItems; ++i) {
                if (i < count) items.items[i] = static_cast<const T*>(address)[i];
            }
            part = math::BitCast<HeadPart>(items);
        }
        return part;
    }

    __device__ void Store(void* address, int count) const {
        if constexpr (kIsAligned) {
#pragma unroll
            for (int i = 0; i < kVectors; ++i) {
                if (count > 0) static_cast<uint4*>(address)[i] = vectors[i];
            }
        } else {
            const auto items = math::BitCast<Narrow>(*this);
#pragma unroll
            for (int i = 0; i < kLaneItems; ++i) {
                if (i < count) static_cast<T*>(address)[i] = items.items[i];
            }
        }
    }

    [[nodiscard]] __device__ Items Widen() const {
        return math::WidenPack<T, kLaneItems>(math::BitCast<math::Stored<T, kLaneItems>>(*this));
    }
    __device__ static HeadPart Of(const Items& wide) {
        return math::BitCast<HeadPart>(math::NarrowPack<T>(wide));
    }
};

// A softmax over some positions, times their values. Each weight is relative to the greatest score.
struct Softmax {
    float greatest = -FLT_MAX;
    float total = 0;
    float sums[kLaneItems] = {};

    __device__ void Raise(float score) {
        const float factor = math::FastExp(greatest - score);
        greatest = score;
        total *= factor;
#pragma unroll
        for (float& sum : sums) sum *= factor;
    }

    __device__ void Merge(Softmax other) {
        Raise(fmaxf(greatest, other.greatest));
        other.Raise(greatest);
        total += other.total;
#pragma unroll
        for (int i = 0; i < kLaneItems; ++i) sums[i] += other.sums[i];
    }
};

// One warp's share of one row and head.
template <class T, bool kIsAligned>
class LaneAttender {
public:
    __device__ LaneAttender(const Problem& problem, const Division& division)
        : p_(problem), division_(division) {
        const int warp = UniformWarpId();
        const int rowsInBlock = static_cast<int>(blockDim.x / kWarpSize) >> division.splitShift;
        // The rows of a block are neighbours, such as a sentence's beams, which mostly read the same keys.
        row_ = std::int64_t{blockIdx.x / problem.heads} * rowsInBlock + (warp >> division.splitShift);
        split_ = warp & ((1 << division.splitShift) - 1);
        group_ = LaneId() >> division.groupShift;
        groups_ = kWarpSize >> division.groupShift;
        firstItem_ = (LaneId() - (group_ << division.groupShift)) * kLaneItems;
        items_ = problem.headWidth - firstItem_;
        head_ = static_cast<int>(blockIdx.x % problem.heads);
        keyItem_ = head_ / (problem.heads / problem.keyHeads) * problem.headWidth + firstItem_;
    }

    __device__ void Run() {
        span_ = LoadSpan(p_, row_);
        sight_ = SightOf(span_, p_.window);
        ReadRow();
        const int positions = groups_ * kPositionsInFlight;
        for (int first = sight_.begin + split_ * positions; first < sight_.end;
             first += positions << division_.splitShift) {
            Fetch(first);
            Accumulate(first);
        }
        StoreNewPosition();
        MergeGroups();
        if (division_.splitShift > 0) MergeSplits();
        WriteOutput();
    }

private:
    using Part = HeadPart<T, kIsAligned>;

    [[nodiscard]] __device__ bool HasRow() const { return row_ < p_.queries.outer; }
    [[nodiscard]] __device__ int PositionOf(int first, int i) const { return first + i * groups_ + group_; }
    [[nodiscard]] __device__ bool IsNew(int position) const {
        return p_.newKeys.IsPresent() && position == span_.count - 1;
    }
    [[nodiscard]] __device__ T* AddressIn(std::uintptr_t memory, int position, int beam) const {
        return reinterpret_cast<T*>(memory + p_.memory.Offset(span_, position, beam)) + keyItem_;
    }

    // Starts the loads of the positions from `first` on. Every beam is asked for before any key, so that the
    // loads form a chain of two, not of eight.
    __device__ void Fetch(int first) {
        int beams[kPositionsInFlight];
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i) {
            const int position = PositionOf(first, i);
            const bool isInherited = span_.ancestry != nullptr && position < sight_.end && !IsNew(position);
            beams[i] = isInherited ? span_.ancestry[position] : span_.beam;
        }
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i) {
            const int position = PositionOf(first, i);
            const int count = position < sight_.end && !IsNew(position) ? items_ : 0;
            keys_[i] = Part::Load(AddressIn(p_.memory.keys, position, beams[i]), count);
            values_[i] = Part::Load(AddressIn(p_.memory.values, position, beams[i]), count);
        }
        if (!p_.relative.bias.IsPresent()) return;
        int rows[kPositionsInFlight];
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i)
            rows[i] = PositionOf(first, i) < sight_.end
                          ? RelativeRow(p_.relative, PositionOf(first, i) - span_.position)
                          : 0;
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i)
            biases_[i] = core::FloatAt(p_.relative.bias(rows[i]), head_);
    }

    __device__ void ReadRow() {
        const int count = HasRow() ? items_ : 0;
        query_ = Part::Load(p_.queries(row_).template Address<T>(head_ * p_.headWidth + firstItem_), count);
        if (!p_.newKeys.IsPresent()) return;
        newKey_ = Part::Load(p_.newKeys(row_).template Address<T>(keyItem_), count);
        newValue_ = Part::Load(p_.newValues(row_).template Address<T>(keyItem_), count);
    }

    [[nodiscard]] __device__ float Dot(const Items& query, const Part& key, int position) const {
        Items wide = key.Widen();
        if (!kIsAligned && p_.relative.keys.IsPresent() && position < sight_.end) {
            const core::Row added = p_.relative.keys(RelativeRow(p_.relative, position - span_.position));
#pragma unroll
            for (int i = 0; i < kLaneItems; ++i)
                wide.items[i] += i < items_ ? core::FloatAt(added, firstItem_ + i) : 0;
        }
        float dot = 0;
#pragma unroll
        for (int i = 0; i < kLaneItems; ++i) dot = fmaf(query.items[i], wide.items[i], dot);
        return dot;
    }

    __device__ void Accumulate(int first) {
        const Items query = query_.Widen();
        float scores[kPositionsInFlight];
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i) {
            const int position = PositionOf(first, i);
            if (IsNew(position)) keys_[i] = newKey_, values_[i] = newValue_;
            scores[i] = Dot(query, keys_[i], position);
        }
#pragma unroll 1
        for (int distance = 1; distance < 1 << division_.groupShift; distance *= 2) {
#pragma unroll
            for (float& score : scores) score += __shfl_xor_sync(kFullWarp, score, distance);
        }
        float greatest = softmax_.greatest;
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i) {
            scores[i] = PositionOf(first, i) < sight_.end ? fmaf(scores[i], p_.scale, biases_[i]) : -INFINITY;
            greatest = fmaxf(greatest, scores[i]);
        }
        softmax_.Raise(greatest);
#pragma unroll
        for (int i = 0; i < kPositionsInFlight; ++i) {
            const float weight = math::FastExp(scores[i] - greatest);
            const Items value = values_[i].Widen();
            softmax_.total += weight;
#pragma unroll
            for (int item = 0; item < kLaneItems; ++item)
                softmax_.sums[item] = fmaf(weight, value.items[item], softmax_.sums[item]);
        }
    }

    // No row of this step reads that position from the memory, so the store needs no order.
    __device__ void StoreNewPosition() const {
        const bool isFirstOfKeyHead = head_ % (p_.heads / p_.keyHeads) == 0 && split_ == 0 && group_ == 0;
        if (!p_.newKeys.IsPresent() || span_.count == 0 || !isFirstOfKeyHead) return;
        newKey_.Store(AddressIn(p_.memory.keys, span_.count - 1, span_.beam), items_);
        newValue_.Store(AddressIn(p_.memory.values, span_.count - 1, span_.beam), items_);
    }

    __device__ void MergeGroups() {
        const int lanes = 1 << division_.groupShift;
        float greatest = softmax_.greatest;
#pragma unroll 1
        for (int distance = lanes; distance < kWarpSize; distance *= 2)
            greatest = fmaxf(greatest, __shfl_xor_sync(kFullWarp, greatest, distance));
        softmax_.Raise(greatest);
#pragma unroll 1
        for (int distance = lanes; distance < kWarpSize; distance *= 2) {
            softmax_.total += __shfl_xor_sync(kFullWarp, softmax_.total, distance);
#pragma unroll
            for (float& sum : softmax_.sums) sum += __shfl_xor_sync(kFullWarp, sum, distance);
        }
    }

    __device__ void MergeSplits() {
        __shared__ math::Pack<float, 2> storage[kMostSplits * kWarpSize * sizeof(Softmax) / 8];
        auto* const shares = reinterpret_cast<Softmax*>(storage);
        const int used = math::CeilDiv(max(sight_.end - sight_.begin, 0), groups_ * kPositionsInFlight);
        const int splits = min(1 << division_.splitShift, used);
        if (group_ == 0 && split_ < splits) shares[threadIdx.x] = softmax_;
        __syncthreads();
        if (group_ > 0 || split_ > 0) return;
#pragma unroll 1
        for (int split = 1; split < splits; ++split) softmax_.Merge(shares[threadIdx.x + split * kWarpSize]);
    }

    __device__ void WriteOutput() const {
        if (!HasRow() || split_ > 0 || group_ > 0) return;
        const float scale = softmax_.total == 0 ? 0 : 1 / softmax_.total;
        Items output;
#pragma unroll
        for (int i = 0; i < kLaneItems; ++i) output.items[i] = softmax_.sums[i] * scale;
        Part::Of(output).Store(p_.output(row_).template Address<T>(head_ * p_.headWidth + firstItem_),
                               items_);
    }

    const Problem& p_;
    const Division& division_;
    std::int64_t row_;
    int head_, split_, group_, groups_;
    int firstItem_;  // of this lane, in its head
    int items_;      // from there to the head's end
    int keyItem_;    // the same item in a position's keys

    Span span_;
    Sight sight_;
    Part query_, newKey_, newValue_;
    Part keys_[kPositionsInFlight], values_[kPositionsInFlight];
    float biases_[kPositionsInFlight] = {};
    Softmax softmax_;
};

template <class T, bool kIsAligned>
__global__ void __launch_bounds__(kMostSplits* kWarpSize, kIsAligned && sizeof(T) == 2 ? 3 : 1)
    LaneAttentionKernel(const __grid_constant__ Problem problem, const __grid_constant__ Division division) {
    AdmitNextKernel();
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    LaneAttender<T, kIsAligned>(problem, division).Run();
}

}  // namespace

void AttendByLanes(const Problem& problem, bool isAligned, const DeviceLimits& gpu, CUstream_st* stream) {
    const int groupShift =
        math::FloorLog2(math::CeilPowerOfTwo(math::CeilDiv(problem.headWidth, kLaneItems)));
    const Division division{groupShift, SplitShift(problem, gpu, problem.queries.outer * problem.heads,
                                                   (kWarpSize >> groupShift) * kPositionsInFlight)};
    const int warps = std::max(kLeastAttentionWarps, 1 << division.splitShift);
    const LaunchShape shape{
        math::CeilDiv(problem.queries.outer, warps >> division.splitShift) * problem.heads,
        warps * kWarpSize};
    DispatchDataType<FloatTypes>(problem.queries.type, [&]<class T>(std::type_identity<T>) {
        if (isAligned)
            return Launch<LaneAttentionKernel<T, true>>("Attention", shape, stream, problem, division);
        Launch<LaneAttentionKernel<T, false>>("Attention", shape, stream, problem, division);
    });
}

}  // namespace kbest::attention
