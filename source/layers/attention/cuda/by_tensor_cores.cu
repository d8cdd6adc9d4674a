// Attention on tensor cores: a warp for each head of up to 8 rows, or several that split the positions.
//
// The rows of a run, such as a sentence's beams or its source's tokens, share their loads: see key_list.cuh.
// Keys and values go from memory straight into the operands of core/math/mma.cuh. The queries fill only the
// upper half of an operand. So the softmax's weights, which 16 bits would round, can put what is left in the
// lower half.
#include <kbest/block/shared_layout.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <cfloat>

#include "core/math/exp.cuh"
#include "core/math/integer.h"
#include "core/math/mma.cuh"
#include "core/math/packs.cuh"
#include "layers/attention/cuda/key_list.cuh"

namespace kbest::attention {
namespace {

using math::kRowLanes;

constexpr int kPanelItems = 64;  // of a head
constexpr int kTilePositions = 16;

// A warp holds the keys and values of this many positions, which take 64 registers.
KBEST_HOST_DEVICE constexpr int HeldPositions(int headWidth) {
    return 2 * kTilePositions * kPanelItems / headWidth;
}

struct WarpDivision {
    int warpRows;
    int splitShift;             // the rows' head has 2^splitShift warps
    SharedArray<float> shares;  // [warps, a lane's numbers, lanes], where it has more than one
};

template <class T, int kHeadWidth>
class RunAttender {
public:
    static constexpr int kPanels = kHeadWidth / kPanelItems;
    // A lane ends with 16 neighbouring items of each panel of its row.
    static constexpr int kLaneOutputs = 16 * kPanels;
    static constexpr int kLaneShare = kLaneOutputs + 2;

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
    }

    __device__ void Run() {
        if (!p_.isMemorySettled) AwaitEarlierKernels();
        const auto rows =
            static_cast<int>(min(p_.queries.outer - firstRow_, std::int64_t{division_.warpRows}));
        if (rows <= 0) return AwaitEarlierKernels();
        const Span span = LoadSpan(p_, LaneRow() < rows ? firstRow_ + LaneRow() : p_.queries.outer);
        position_ = span.position;
        for (int first = 0; first < rows;) {
            const KeyList list(p_, span, first, rows);
            member_ = LaneRow() - first;
            AttendRun(list);
            first += list.Members();
        }
    }

private:
    static constexpr int kHeld = HeldPositions(kHeadWidth);
    static constexpr int kTiles = kHeld / kTilePositions;
    static constexpr int kHeadVectors = kHeadWidth / math::kVectorItems<T>;
    static constexpr int kLaneVectors = kHeadVectors / kRowLanes;  // of a query or a key
    static constexpr std::uintptr_t kNoKey = ~std::uintptr_t{0};

    [[nodiscard]] __device__ static int LaneRow() { return LaneId() / kRowLanes; }
    [[nodiscard]] __device__ static int RowLane() { return LaneId() % kRowLanes; }
    // Among the held entries: that of the lane's key i, and that of its score and its value i.
    [[nodiscard]] __device__ static int KeyPlace(int i) { return 8 * i + LaneRow(); }
    [[nodiscard]] __device__ static int ScorePlace(int i) { return i / 2 * 8 + 2 * RowLane() + i % 2; }

    [[nodiscard]] __device__ bool IsMember(const KeyList& list) const {
        return member_ >= 0 && member_ < list.Members();
    }

    __device__ void AttendRun(const KeyList& list) {
        greatest_ = -FLT_MAX;
        total_ = 0;
        memset(outputs_, 0, sizeof(outputs_));
        int first = split_ * kHeld;
        do {
            const std::uintptr_t offset = Fetch(list, first);
            AwaitEarlierKernels();
            if (first < kHeld << division_.splitShift) LoadQuery(list);
            if (first + kHeld > list.FirstNew() && p_.newKeys.IsPresent()) TakeNewKeys(list, first, offset);
            if (first < list.Size()) Accumulate();
            first += kHeld << division_.splitShift;
        } while (first < list.Size());

        total_ += __shfl_xor_sync(kFullWarp, total_, 1);
        total_ += __shfl_xor_sync(kFullWarp, total_, 2);
        // A block that splits has only these rows, so all its warps agree.
        if (division_.splitShift > 0 && list.Size() > kHeld) MergeSplits(list.Size());
        if (split_ == 0 && IsMember(list)) WriteOutput();
    }

    // Each lane finds one entry, and returns its offset. The lanes hand each other the ones that they load.
    __device__ std::uintptr_t Fetch(const KeyList& list, int first) {
        const bool isListed = LaneId() < kHeld && first + LaneId() < list.Size();
        const bool isStored = isListed && first + LaneId() < list.FirstNew();
        const KeyList::Entry entry = list.At(isListed ? first + LaneId() : 0);
        const std::uintptr_t own = list.OffsetOf(entry, isStored) + keyItem_ * sizeof(T);
        const std::uintptr_t offset = isStored ? own : kNoKey;
        const auto load = [](std::uintptr_t memory, std::uintptr_t from, int vector) {
            return from != kNoKey ? core::LoadSettled(reinterpret_cast<const uint4*>(memory + from) + vector)
                                  : uint4{};
        };
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            const std::uintptr_t from = Shuffle(offset, KeyPlace(i));
#pragma unroll
            for (int v = 0; v < kLaneVectors; ++v)
                keys_[i][v] = load(p_.memory.keys, from, v * kRowLanes + RowLane());
        }
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const std::uintptr_t from = Shuffle(offset, ScorePlace(i));
#pragma unroll
            for (int panel = 0; panel < kPanels; ++panel)
                values_[i][panel] = load(p_.memory.values, from, 8 * panel + LaneRow());
        }
        FindBiases(entry, isListed);
        return own;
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

    __device__ void LoadQuery(const KeyList& list) {
        const auto* const query = reinterpret_cast<const uint4*>(
            p_.queries(firstRow_ + LaneRow()).template Address<T>(head_ * kHeadWidth));
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v)
            query_[v] = IsMember(list) ? __ldca(query + v * kRowLanes + RowLane()) : uint4{};
    }

    // Loads those that are among the held entries, and stores them. No row of this step reads that position
    // from the memory, so the stores need no order.
    __device__ void TakeNewKeys(const KeyList& list, int first, std::uintptr_t offset) {
        if (list.Size() == 0) return;
        const NewEntry key = FindNewEntry(list, first, offset, KeyPlace(0), p_.newKeys);
        const NewEntry values[] = {FindNewEntry(list, first, offset, ScorePlace(0), p_.newValues),
                                   FindNewEntry(list, first, offset, ScorePlace(1), p_.newValues)};
        uint4 newKey[kLaneVectors];
        uint4 newValues[2][kPanels];
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v) newKey[v] = __ldca(key.source + v * kRowLanes + RowLane());
#pragma unroll
        for (int i = 0; i < 2 * kPanels; ++i)
            newValues[i % 2][i / 2] = __ldca(values[i % 2].source + 8 * (i / 2) + LaneRow());

        const bool stores = head_ * kHeadWidth == keyItem_ * (p_.heads / p_.keyHeads);
#pragma unroll
        for (int v = 0; v < kLaneVectors; ++v) {
            if (stores && key.octet >= 0)
                reinterpret_cast<uint4*>(p_.memory.keys + key.offset)[v * kRowLanes + RowLane()] = newKey[v];
#pragma unroll
            for (int i = 0; i < 2 * kTiles; ++i) keys_[i][v] = key.octet == i ? newKey[v] : keys_[i][v];
        }
#pragma unroll
        for (int j = 0; j < 2 * kPanels; ++j) {
            const NewEntry& value = values[j % 2];
            const uint4& vector = newValues[j % 2][j / 2];
            if (stores && value.octet >= 0)
                reinterpret_cast<uint4*>(p_.memory.values + value.offset)[8 * (j / 2) + LaneRow()] = vector;
#pragma unroll
            for (int i = 0; i < 2 * kTiles; ++i)
                values_[2 * i + j % 2][j / 2] = value.octet == i ? vector : values_[2 * i + j % 2][j / 2];
        }
    }

    struct NewEntry {
        int octet;  // which eight of the held entries it is among, or -1 if there is none
        const uint4* source;
        std::uintptr_t offset;
    };

    // A run has at most 8 new keys, so at most one lies at `place` plus a multiple of 8.
    __device__ NewEntry FindNewEntry(const KeyList& list, int first, std::uintptr_t offset, int place,
                                     const core::Table& table) const {
        const int member = (place + first - list.FirstNew()) & 7;
        const int own = list.FirstNew() + member - first;
        const bool isHeld = member < list.Members() && own >= 0 && own < kHeld;
        const std::int64_t row = firstRow_ + (LaneRow() - member_) + (isHeld ? member : 0);
        return {isHeld ? own / 8 : -1,
                reinterpret_cast<const uint4*>(table(row).template Address<T>(keyItem_)),
                Shuffle(offset, own & (kWarpSize - 1))};
    }

    __device__ void Accumulate() {
        float scores[4 * kTiles];
        float greatest = greatest_;
#pragma unroll
        for (int i = 0; i < 2 * kTiles; ++i) {
            float dots[4] = {};
#pragma unroll
            for (int v = 0; v < kLaneVectors; ++v) {
                math::Mma<T>(dots, {query_[v].x, 0, query_[v].y, 0}, keys_[i][v].x, keys_[i][v].y);
                math::Mma<T>(dots, {query_[v].z, 0, query_[v].w, 0}, keys_[i][v].z, keys_[i][v].w);
            }
#pragma unroll
            for (int j = 2 * i; j < 2 * i + 2; ++j) {
                scores[j] = (seen_ >> j & 1) != 0 ? fmaf(dots[j % 2], p_.scale, biases_[j]) : -INFINITY;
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

    // Product i takes item i of each lane's vectors. An operand's word needs that item of two positions.
    __device__ void AddValues(const uint4 (&weights)[kTiles], float factor) {
#pragma unroll
        for (int i = 0; i < 8 * kPanels; ++i) {
            const auto pairFrom = [&](int value) {
                const auto word = [&](int at) {
                    return math::BitCast<math::Pack<unsigned, 4>>(values_[at][i / 8]).items[i % 8 / 2];
                };
                return __byte_perm(word(value), word(value + 1), i % 2 == 0 ? 0x5410 : 0x7632);
            };
            float& low = outputs_[i / 8 * 16 + i % 8];
            float& high = outputs_[i / 8 * 16 + i % 8 + 8];
            float sums[4] = {};
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile)
                math::Mma<T>(sums, weights[tile], pairFrom(4 * tile), pairFrom(4 * tile + 2));
            low = fmaf(low, factor, sums[0] + sums[2]);
            high = fmaf(high, factor, sums[1] + sums[3]);
        }
    }

    __device__ void MergeSplits(int entries) {
        float* const own = division_.shares.Data() + split_ * kLaneShare * kWarpSize + LaneId();
#pragma unroll
        for (int i = 0; i < kLaneOutputs; ++i) own[i * kWarpSize] = outputs_[i];
        own[kLaneOutputs * kWarpSize] = greatest_;
        own[(kLaneOutputs + 1) * kWarpSize] = total_;
        __syncthreads();
        const int splits = split_ > 0 ? 0 : min(1 << division_.splitShift, math::CeilDiv(entries, kHeld));
#pragma unroll 1
        for (int split = 1; split < splits; ++split) {
            const float* const other = own + split * kLaneShare * kWarpSize;
            const float greatest = fmaxf(greatest_, other[kLaneOutputs * kWarpSize]);
            const float factor = math::FastExp(greatest_ - greatest);
            const float otherFactor = math::FastExp(other[kLaneOutputs * kWarpSize] - greatest);
            greatest_ = greatest;
            total_ = total_ * factor + other[(kLaneOutputs + 1) * kWarpSize] * otherFactor;
#pragma unroll
            for (int i = 0; i < kLaneOutputs; ++i)
                outputs_[i] = outputs_[i] * factor + other[i * kWarpSize] * otherFactor;
        }
        __syncthreads();  // before the next run writes its shares
    }

    __device__ void WriteOutput() const {
        const float scale = total_ == 0 ? 0 : __frcp_rn(total_);
        auto* const target = reinterpret_cast<uint4*>(
            p_.output(firstRow_ + LaneRow()).template Address<T>(head_ * kHeadWidth));
#pragma unroll
        for (int v = 0; v < 2 * kPanels; ++v) {
            const auto word = [&](int i) {
                return math::NarrowPair<T>(outputs_[8 * v + i] * scale, outputs_[8 * v + i + 1] * scale);
            };
            target[v / 2 * 8 + 2 * RowLane() + v % 2] = {word(0), word(2), word(4), word(6)};
        }
    }

    const Problem& p_;
    const WarpDivision& division_;
    std::int64_t firstRow_;
    int head_, split_;
    int keyItem_;   // where the head begins in a position's keys
    int position_;  // of the lane's row

    int member_;  // that row's place in the run, which it may lie outside

    uint4 query_[kLaneVectors];
    uint4 keys_[2 * kTiles][kLaneVectors];
    uint4 values_[4 * kTiles][kPanels];
    float biases_[4 * kTiles] = {};
    unsigned seen_;           // a bit for each score
    float greatest_, total_;  // the weights are relative to the greatest score so far
    float outputs_[kLaneOutputs];
};

template <class T, int kHeadWidth>
__global__ void __launch_bounds__(kMostSplits* kWarpSize, kHeadWidth == kPanelItems ? 2 : 1)
    TensorCoreAttentionKernel(const __grid_constant__ Problem problem,
                              const __grid_constant__ WarpDivision division) {
    AdmitNextKernel();
    PrefetchArgument(problem);
    RunAttender<T, kHeadWidth>(problem, division).Run();
}

template <class T, int kHeadWidth>
void LaunchRuns(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream) {
    // Beams that share a warp first have to find where they part, which pays only when warps are scarce.
    const bool isAlone =
        problem.newKeys.IsPresent() && problem.queries.outer * problem.heads <= SpareWarps(gpu);
    const int warpRows =
        isAlone ? 1 : math::CeilDiv(problem.runRows, math::CeilDiv(problem.runRows, kMostWarpRows));
    const std::int64_t tasks = math::CeilDiv(problem.queries.outer, warpRows) * problem.heads;
    const int splitShift = SplitShift(problem, gpu, tasks, HeldPositions(kHeadWidth));
    const int warps = splitShift > 0 ? 1 << splitShift : kLeastAttentionWarps;
    SharedLayout layout;
    const WarpDivision division{
        warpRows, splitShift,
        layout.Add<float>(splitShift > 0 ? warps * RunAttender<T, kHeadWidth>::kLaneShare * kWarpSize : 0)};
    const LaunchShape shape{math::CeilDiv(tasks, warps >> splitShift), warps * kWarpSize, layout.Bytes()};
    Launch<TensorCoreAttentionKernel<T, kHeadWidth>>("Attention", shape, stream, problem, division);
}

}  // namespace

void AttendByTensorCores(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream) {
    const bool isNarrow = problem.headWidth == kPanelItems;
    if (problem.queries.type == X_FLOAT16)
        return (isNarrow ? LaunchRuns<Float16, kPanelItems>
                         : LaunchRuns<Float16, 2 * kPanelItems>)(problem, gpu, stream);
    (isNarrow ? LaunchRuns<BFloat16, kPanelItems> : LaunchRuns<BFloat16, 2 * kPanelItems>)(problem, gpu,
                                                                                           stream);
}

}  // namespace kbest::attention
