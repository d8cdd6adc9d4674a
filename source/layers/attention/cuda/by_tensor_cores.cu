// Attention on tensor cores: a warp for each head of up to 8 rows, or several that split the positions.
//
// The rows of a run, such as a sentence's beams or its source's tokens, share their loads: see key_list.cuh.
// A chunk of keys and values goes to the warp's own shared memory, the first one while the kernel before
// still runs. The queries fill only the upper half of an operand of core/math/mma.cuh. So the softmax's
// weights, which 16 bits would round, can put what is left in the lower half.
#include <kbest/block/shared_layout.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <cfloat>

#include "core/held.cuh"
#include "core/math/exp.cuh"
#include "core/math/integer.h"
#include "core/math/lanes.cuh"
#include "core/math/mma.cuh"
#include "core/math/packs.cuh"
#include "layers/attention/cuda/key_list.cuh"

namespace kbest::attention {
namespace {

using math::kRowLanes;

constexpr int kNarrowHead = 64;
constexpr int kTilePositions = 16;
constexpr int kChunkBytes = 8192;  // half for keys, and half for values

KBEST_HOST_DEVICE constexpr int ChunkEntries(int headWidth) { return kChunkBytes / 4 / headWidth; }

struct WarpDivision {
    int warpRows;
    int splitShift;                 // the rows' head has 2^splitShift warps
    SharedArray<std::byte> chunks;  // one for each warp
};

template <class T, int kHeadWidth>
class RunAttender {
public:
    __device__ RunAttender(const Problem& problem, const WarpDivision& division)
        : p_(problem), division_(division) {
        const int warp = UniformWarpId();
        const int tasksInBlock = static_cast<int>(blockDim.x / kWarpSize) >> division.splitShift;
        // A block's heads are neighbours, so that its warps read long runs of memory together.
        const unsigned task = blockIdx.x * tasksInBlock + (warp >> division.splitShift);
        firstRow_ = std::int64_t{task / problem.heads} * division.warpRows;
        split_ = warp & ((1 << division.splitShift) - 1);
        head_ = static_cast<int>(task % problem.heads);
        keyItem_ = head_ / (problem.heads / problem.keyHeads) * kHeadWidth;
        chunk_ = core::HeldAlike(core::SharedAddress(division.chunks.Data()) + warp * kChunkBytes);
        step_ = core::HeldAlike(kEntries << division.splitShift);
        scale_ = core::HeldAlike(problem.scale);
        toValues_ =
            core::HeldAlike(static_cast<std::int64_t>(problem.memory.values - problem.memory.keys) / 16);
    }

    __device__ void Run() {
        if (!p_.isMemorySettled) AwaitEarlierKernels();
        const int rows = core::HeldAlike(
            static_cast<int>(min(p_.queries.outer - firstRow_, std::int64_t{division_.warpRows})));
        if (rows <= 0) return AwaitEarlierKernels();
        const Span span = LoadSpan(p_, LaneRow() < rows ? firstRow_ + LaneRow() : p_.queries.outer);
        position_ = span.position;
        for (int first = 0; first < rows;) {
            const KeyList list(p_, span, first, rows);
            PlanRow(list, span, LaneRow() - first);
            AttendRun(list);
            first += list.Members();
        }
    }

private:
    static constexpr int kEntries = ChunkEntries(kHeadWidth);
    static constexpr int kTiles = kEntries / kTilePositions;
    static constexpr int kHeadVectors = kHeadWidth / math::kVectorItems<T>;
    static constexpr int kLaneVectors = kHeadVectors / kRowLanes;  // of a query or a key
    static constexpr int kLaneOutputs = 2 * kHeadVectors;          // a pair from each vector of its row

    [[nodiscard]] __device__ static int LaneRow() { return LaneId() / kRowLanes; }
    [[nodiscard]] __device__ static int RowLane() { return LaneId() % kRowLanes; }
    // The chunk's entry that the lane's score i belongs to.
    [[nodiscard]] __device__ static int ScorePlace(int i) { return i / 2 * 8 + 2 * RowLane() + i % 2; }

    // The vectors of an entry change places, so that the entries that are loaded together lie in different
    // banks.
    [[nodiscard]] __device__ unsigned KeyAt(unsigned entry, unsigned vector) const {
        return chunk_ + (entry * kHeadVectors + (vector ^ entry % 2 * 4)) * sizeof(uint4);
    }
    [[nodiscard]] __device__ unsigned ValueAt(unsigned entry, unsigned vector) const {
        return chunk_ + kChunkBytes / 2 + (entry * kHeadVectors + (vector ^ entry % 8)) * sizeof(uint4);
    }

    // Finds where the lane's part of its row lies. `member` is that row's place in the run, which it may lie
    // outside.
    __device__ void PlanRow(const KeyList& list, const Span& span, int member) {
        const bool isMember = member >= 0 && member < list.Members();
        const auto partOf = [&](const core::Table& table, int item) {
            return reinterpret_cast<uint4*>(table(firstRow_ + LaneRow()).template Address<T>(item)) +
                   RowLane();
        };
        const auto pairs = reinterpret_cast<unsigned*>(
            p_.output(firstRow_ + LaneRow()).template Address<T>(head_ * kHeadWidth));
        member_ = member;
        query_ = core::Held(isMember ? partOf(p_.queries, head_ * kHeadWidth) : nullptr);
        output_ = core::Held(isMember && split_ == 0 ? pairs + RowLane() : nullptr);

        const bool hasNew = isMember && list.FirstNew() < list.Size();
        const bool stores = head_ * kHeadWidth == keyItem_ * (p_.heads / p_.keyHeads);
        const std::uintptr_t offset = p_.memory.Offset(span, span.count - 1, span.beam) +
                                      keyItem_ * sizeof(T) + RowLane() * sizeof(uint4);
        newEntry_ = core::Held(hasNew ? list.FirstNew() + member : -1);
        newKey_ = core::Held(partOf(p_.newKeys, keyItem_));
        newValue_ = core::Held(partOf(p_.newValues, keyItem_));
        storedKey_ = core::Held(stores ? reinterpret_cast<uint4*>(p_.memory.keys + offset) : nullptr);
    }

    __device__ void AttendRun(const KeyList& list) {
        greatest_ = -FLT_MAX;
        total_ = 0;
        memset(outputs_, 0, sizeof(outputs_));
        int first = split_ * kEntries;
        if (first < list.Size()) Fetch(list, first);
        core::AwaitWhenReady();
        LoadQuery();
        while (first < list.Size()) {
            TakeChunk(first);
            Accumulate();
            if ((first += step_) >= list.Size()) break;
            __syncwarp();  // after which no lane reads the last chunk
            Fetch(list, first);
        }
        total_ = math::SumOfLanes<kRowLanes>(total_);
        // A block that splits has only these rows, so all its warps agree.
        if (step_ > kEntries && list.Size() > kEntries) MergeSplits(list.Size());
        WriteOutput();
        __syncwarp();  // before the next run's chunk
    }

    // Each lane finds one entry, and hands it to the lanes that copy it. The chunk ends in zeros.
    __device__ void Fetch(const KeyList& list, int first) {
        const bool isListed = first + LaneId() < list.Size();
        const KeyList::Entry entry = list.At(isListed ? first + LaneId() : 0);
        const std::uintptr_t own =
            list.OffsetOf(entry, first + LaneId() < list.FirstNew()) + keyItem_ * sizeof(T);
        const int vector = LaneId() % kHeadVectors;
        const auto keys = p_.memory.keys + vector * sizeof(uint4);
        const auto values = p_.memory.values + vector * sizeof(uint4);
#pragma unroll
        for (int done = 0; done < kEntries; done += kWarpSize / kHeadVectors) {
            const int place = done + LaneId() / kHeadVectors;
            const std::uintptr_t offset = Shuffle(own, place);
            const bool isStored = first + place < list.FirstNew();
            core::CopySettled(KeyAt(place, vector), reinterpret_cast<const uint4*>(keys + offset), isStored);
            core::CopySettled(ValueAt(place, vector), reinterpret_cast<const uint4*>(values + offset),
                              isStored);
        }
        FindBiases(entry, isListed);
    }

    // What is added to each of the lane's scores, and whether it counts at all.
    __device__ void FindBiases(const KeyList::Entry& entry, bool isListed) {
        const int ownMember = isListed ? entry.member : int{kMostWarpRows};  // which no row is
        seen_ = 0;
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const int member = Shuffle(ownMember, ScorePlace(i));
            seen_ |= unsigned{member == KeyList::kAllMembers || member == member_} << i;
        }
        if (!p_.relative.bias.IsPresent()) return;
        int rows[4 * kTiles];
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const int distance = Shuffle(entry.position, ScorePlace(i)) - position_;
            rows[i] = (seen_ >> i & 1) != 0 ? RelativeRow(p_.relative, distance) : 0;
        }
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i)
            biases_[i] = core::SettledFloatAt(p_.relative.bias(rows[i]), head_);
    }

    __device__ void LoadQuery() {
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v)
            queries_[v] = query_ != nullptr ? __ldca(query_ + v * kRowLanes) : uint4{};
    }

    // Waits for the chunk, and adds the new keys that belong in it. It also stores them in the memory. No row
    // of this step reads that position from there, so the stores need no order.
    __device__ void TakeChunk(int first) const {
        const unsigned place = newEntry_ - first;
        const bool hasNew = place < kEntries;
        uint4 keys[kLaneVectors];
        uint4 values[kLaneVectors];
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v) {
            if (hasNew)
                keys[v] = __ldca(newKey_ + v * kRowLanes), values[v] = __ldca(newValue_ + v * kRowLanes);
        }
        core::AwaitCopies();
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v) {
            if (!hasNew) continue;
            core::StoreShared(KeyAt(place, v * kRowLanes + RowLane()), keys[v]);
            core::StoreShared(ValueAt(place, v * kRowLanes + RowLane()), values[v]);
            if (storedKey_ == nullptr) continue;
            core::StoreGlobal(storedKey_ + v * kRowLanes, keys[v]);
            core::StoreGlobal(storedKey_ + toValues_ + v * kRowLanes, values[v]);
        }
        __syncwarp();
    }

    __device__ void Accumulate() {
        float scores[4 * kTiles];
        float greatest = greatest_;
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            float dots[4] = {};
#pragma unroll
            for (int v = 0; v < kLaneVectors; ++v) {
                const auto key = core::LoadShared<uint4>(KeyAt(8 * i + LaneRow(), v * kRowLanes + RowLane()));
                math::Mma<T>(dots, {queries_[v].x, 0, queries_[v].y, 0}, key.x, key.y);
                math::Mma<T>(dots, {queries_[v].z, 0, queries_[v].w, 0}, key.z, key.w);
            }
#pragma unroll
            for (int j = 2 * i; j < 2 * i + 2; ++j) {
                scores[j] = (seen_ >> j & 1) != 0 ? fmaf(dots[j % 2], scale_, biases_[j]) : -INFINITY;
                greatest = fmaxf(greatest, scores[j]);
            }
        }
        greatest = fmaxf(greatest, __shfl_xor_sync(kFullWarp, greatest, 1));
        greatest = fmaxf(greatest, __shfl_xor_sync(kFullWarp, greatest, 2));
        const float factor = math::FastExp(greatest_ - greatest);
        greatest_ = greatest;
        total_ *= factor;
        uint4 weights[kTiles];
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const uint2 near = Weigh(scores[4 * tile], scores[4 * tile + 1]);
            const uint2 far = Weigh(scores[4 * tile + 2], scores[4 * tile + 3]);
            weights[tile] = {near.x, near.y, far.x, far.y};
        }
        AddValues(weights, factor);
    }

    // The weights of two scores, rounded to T, and what the rounding left.
    __device__ uint2 Weigh(float a, float b) {
        a = math::FastExp(a - greatest_);
        b = math::FastExp(b - greatest_);
        total_ += a + b;
        const unsigned rounded = math::NarrowPair<T>(a, b);
        const float2 kept = math::WidenPair<T>(rounded);
        return {rounded, math::NarrowPair<T>(a - kept.x, b - kept.y)};
    }

    __device__ void AddValues(const uint4 (&weights)[kTiles], float factor) {
#pragma unroll
        for (int vector = 0; vector < kHeadVectors; vector += 2) {
            float sums[2][4] = {};
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                const uint4 values = math::LoadTransposed(
                    ValueAt(tile * kTilePositions + LaneId() % 16, vector + LaneId() / 16));
                math::Mma<T>(sums[0], weights[tile], values.x, values.y);
                math::Mma<T>(sums[1], weights[tile], values.z, values.w);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i)
                outputs_[2 * vector + i] =
                    fmaf(outputs_[2 * vector + i], factor, sums[i / 2][i % 2] + sums[i / 2][i % 2 + 2]);
        }
    }

    // A warp's share takes the place of its chunk.
    __device__ void MergeSplits(int entries) {
        constexpr int kChunkFloats = kChunkBytes / sizeof(float);
        float* const own = division_.chunks.Data<float>() + split_ * kChunkFloats + LaneId();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < kLaneOutputs; ++i) own[i * kWarpSize] = outputs_[i];
        own[kLaneOutputs * kWarpSize] = greatest_;
        own[(kLaneOutputs + 1) * kWarpSize] = total_;
        __syncthreads();
        const int splits = split_ > 0 ? 0 : math::CeilDiv(min(step_, entries), kEntries);
#pragma unroll 1
        for (int split = 1; split < splits; ++split) {
            const float* const other = own + split * kChunkFloats;
            const float greatest = fmaxf(greatest_, other[kLaneOutputs * kWarpSize]);
            const float factor = math::FastExp(greatest_ - greatest);
            const float otherFactor = math::FastExp(other[kLaneOutputs * kWarpSize] - greatest);
            greatest_ = greatest;
            total_ = total_ * factor + other[(kLaneOutputs + 1) * kWarpSize] * otherFactor;
#pragma unroll
            for (int i = 0; i < kLaneOutputs; ++i)
                outputs_[i] = outputs_[i] * factor + other[i * kWarpSize] * otherFactor;
        }
        __syncthreads();  // before the next run's chunks
    }

    __device__ void WriteOutput() const {
        const float scale = total_ == 0 ? 0 : __fdividef(1, total_);
#pragma unroll
        for (int v = 0; v < kHeadVectors; ++v) {
            const unsigned pair = math::NarrowPair<T>(outputs_[2 * v] * scale, outputs_[2 * v + 1] * scale);
            if (output_ != nullptr) core::StoreGlobal(output_ + v * kRowLanes, pair);
        }
    }

    const Problem& p_;
    const WarpDivision& division_;
    std::int64_t firstRow_;
    int head_, split_;
    int keyItem_;  // where the head begins in a position's keys
    unsigned chunk_;
    int step_;  // from the first entry of one of the warp's chunks to that of its next
    float scale_;
    std::int64_t toValues_;  // from a stored key to its value, in vectors

    // Of the lane's row. A pointer is null where the lane has nothing to do.
    int position_;
    int member_;
    int newEntry_;  // or -1
    const uint4 *query_, *newKey_, *newValue_;
    uint4* storedKey_;
    unsigned* output_;

    uint4 queries_[kLaneVectors];
    float biases_[4 * kTiles] = {};
    unsigned seen_;           // a bit for each score
    float greatest_, total_;  // the weights are relative to the greatest score so far
    float outputs_[kLaneOutputs];
};

// No block is so large. With no more registers than this bound allows, three blocks fit beside one of a
// product.
constexpr int kThreadsFor96Registers = 320;

template <class T, int kHeadWidth>
__global__ void __launch_bounds__(kHeadWidth == kNarrowHead ? kThreadsFor96Registers
                                                            : kMostSplits * kWarpSize,
                                  kHeadWidth == kNarrowHead ? 2 : 1)
    TensorCoreAttentionKernel(const __grid_constant__ Problem problem,
                              const __grid_constant__ WarpDivision division) {
    AdmitNextKernel();
    RunAttender<T, kHeadWidth>(problem, division).Run();
}

template <class T, int kHeadWidth>
void LaunchRuns(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream) {
    // Beams that share a warp first have to find where they part, which pays only when warps are scarce.
    const bool isAlone =
        problem.newKeys.IsPresent() && problem.queries.outer * problem.heads <= 2 * SpareWarps(gpu);
    const int warpRows =
        isAlone ? 1 : math::CeilDiv(problem.runRows, math::CeilDiv(problem.runRows, kMostWarpRows));
    const std::int64_t tasks = math::CeilDiv(problem.queries.outer, warpRows) * problem.heads;
    const int splitShift = SplitShift(problem, gpu, tasks, ChunkEntries(kHeadWidth));
    const int warps = splitShift > 0 ? 1 << splitShift : kLeastAttentionWarps;
    SharedLayout layout;
    const WarpDivision division{warpRows, splitShift, layout.AddBytes(warps * kChunkBytes)};
    const LaunchShape shape{math::CeilDiv(tasks, warps >> splitShift), warps * kWarpSize, layout.Bytes()};
    Launch<TensorCoreAttentionKernel<T, kHeadWidth>>("Attention", shape, stream, problem, division);
}

}  // namespace

void AttendByTensorCores(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream) {
    const bool isNarrow = problem.headWidth == kNarrowHead;
    if (problem.queries.type == X_FLOAT16)
        return (isNarrow ? LaunchRuns<Float16, kNarrowHead>
                         : LaunchRuns<Float16, 2 * kNarrowHead>)(problem, gpu, stream);
    (isNarrow ? LaunchRuns<BFloat16, kNarrowHead> : LaunchRuns<BFloat16, 2 * kNarrowHead>)(problem, gpu,
                                                                                           stream);
}

}  // namespace kbest::attention
