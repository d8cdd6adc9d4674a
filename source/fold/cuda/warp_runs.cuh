// A warp moves its 32 runs together through its shared slots, so that neighbouring lanes touch neighbouring
// addresses in global memory.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "fold/cuda/place.cuh"

namespace kbest::fold::cuda {

// Drops the first 0 to 7 of the 16-bit items in these vectors. All but the last vector are then whole.
template <int kVectors>
__device__ void DropHalves(uint4 (&vectors)[kVectors], int count) {
    constexpr int kWords = 4 * kVectors;
    unsigned words[kWords];
    memcpy(words, vectors, sizeof words);
#pragma unroll
    for (int i = 0; i < kWords - 2; ++i) words[i] = (count & 4) != 0 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < kWords - 3; ++i) words[i] = (count & 2) != 0 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < kWords - 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 16 * (count & 1));
    memcpy(vectors, words, sizeof words);
}

// The runs of a warp, each of kItems elements of type T.
template <class T, int kItems>
class WarpRuns {
public:
    static constexpr int kVectorItems = sizeof(uint4) / sizeof(T);
    static constexpr int kRunVectors = kItems / kVectorItems;

    // The same for all of a launch. Tiny rows coalesce without it. Rows that share a warp must be evenly
    // spaced, and near enough for 32-bit offsets.
    __device__ static bool Suits(const Tiling& tiling, const Table& view) {
        constexpr int kMaxStride = 1 << 25;
        if (tiling.isAcross) return sizeof(T) << tiling.rowBits < kSectorBytes;
        if (view.strides.along != 1 || tiling.n <= 8) return false;
        return tiling.rowThreadBits >= kWarpBits ||
               (view.inner == 1 && -kMaxStride < view.strides.outer && view.strides.outer < kMaxStride);
    }

    __device__ WarpRuns(const Tiling& tiling, const Table& view, const Run& run)
        : stride_(static_cast<int>(view.strides.outer)) {
        const int laneBits = min(tiling.rowThreadBits, kWarpBits);
        const std::int64_t row = run.row - (LaneId() >> laneBits);
        const std::int64_t first = run.first - (LaneId() & ((1 << laneBits) - 1)) * kItems;
        start_ = view[row].template Address<T>(first);
        spanBits_ = laneBits + tiling.runBits;
        rows_ = Place::Clamp(tiling.rows - row, kWarpSize >> laneBits);
        count_ = rows_ == 0 ? 0 : Place::Clamp(tiling.n - first, 1 << spanBits_);
    }

    // The calling thread's run in shared memory.
    __device__ static uint4* Own() { return reinterpret_cast<uint4*>(Shared(LaneId() * kItems)); }

    // Fills `own` with the calling thread's run. Its last vector is spare room. For `ready`, see Items::Load.
    template <class Ready>
    __device__ static void Fetch(const Tiling& tiling, const Table& view, const Run& run,
                                 uint4 (&own)[kRunVectors + 1], Ready ready) {
        const auto fetch = [](bool exists, auto* global, auto* shared) {
            if constexpr (sizeof(*global) >= 4) {
                if (exists) __pipeline_memcpy_async(shared, global, sizeof(*global));
            } else {
                *shared = exists ? *global : T{};
            }
        };
        int lead = 0;  // unused places before the warp's first item in shared memory
        if (tiling.isAcross) {
            ready();
            ForEachInColumns(tiling, view, run, fetch);
        } else if (const WarpRuns warp(tiling, view, run); warp.IsRagged()) {
            lead = -warp.Head() & (kVectorItems - 1);
            ready();
            warp.ForEachRagged([&](int item, auto* global) {
                fetch(true, global, reinterpret_cast<decltype(global)>(Shared(lead + item)));
            });
        } else {
            ready();
            warp.ForEachUnit(fetch);
        }
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();

#pragma unroll
        for (int v = 0; v < kRunVectors; ++v) own[v] = Own()[v];
        if (lead != 0) {
            own[kRunVectors] = Own()[kRunStride / sizeof(uint4)];
            DropHalves(own, lead);
        }
        __syncwarp();  // the slots are free again only when every lane has its run
    }

    // Writes the runs that the lanes have put in Own().
    __device__ static void Flush(const Tiling& tiling, const Table& view, const Run& run) {
        const auto flush = [](bool exists, auto* global, auto* shared) {
            if (exists) *global = *shared;
        };
        __syncwarp();
        if (tiling.isAcross) return ForEachInColumns(tiling, view, run, flush);
        const WarpRuns warp(tiling, view, run);
        if (!warp.IsRagged()) return warp.ForEachUnit(flush);
        const int head = warp.Head();
        warp.ForEachRagged([&](int item, auto* global) {
            if constexpr (sizeof(*global) == sizeof(T)) {
                *global = *reinterpret_cast<const T*>(Shared(item));
            } else {
                uint4 pair[] = {*reinterpret_cast<const uint4*>(Shared(item - head)),
                                *reinterpret_cast<const uint4*>(Shared(item - head + kVectorItems))};
                DropHalves(pair, head);
                *global = pair[0];
            }
        });
    }

private:
    // An odd number of vectors avoids bank conflicts.
    static constexpr unsigned kRunStride = kItems * sizeof(T) | sizeof(uint4);

    __device__ static char* Shared(unsigned item) {
        return Slot(threadIdx.x - LaneId()) + item / kItems * kRunStride + item % kItems * sizeof(T);
    }

    // This and ForEachUnit call move(exists, global, shared) for this lane's share of the warp's runs.
    template <class Move>
    __device__ static void ForEachInColumns(const Tiling& tiling, const Table& view, const Run& run,
                                            Move move) {
        // A lane stays in its row, and takes turns with that row's other lanes.
        const int turns = kWarpSize >> tiling.rowBits;
        const int turn = LaneId() >> tiling.rowBits;
        const int column = LaneId() - (turn << tiling.rowBits);
        const std::int64_t first = run.first - turn * kItems;
        const int count = run.row < tiling.rows ? Place::Clamp(tiling.n - first, turns * kItems) : 0;
        T* global = view[run.row].template Address<T>(first + turn);
#pragma unroll 8
        for (int i = 0; i < kItems; ++i, global += turns * view.strides.along) {
            const unsigned position = i * turns + turn;
            const unsigned owner = (position / kItems << tiling.rowBits) + column;
            move(static_cast<int>(position) < count, global,
                 reinterpret_cast<T*>(Shared(owner * kItems + position % kItems)));
        }
    }

    // How many items come before the first aligned vector.
    __device__ int Head() const {
        return static_cast<int>(-reinterpret_cast<std::uintptr_t>(start_) % sizeof(uint4) / sizeof(T));
    }

    // Whether all vectors are aligned and whole.
    __device__ bool HasVectors() const {
        return Head() == 0 && count_ % kVectorItems == 0 && (rows_ <= 1 || stride_ % kVectorItems == 0);
    }

    // One row of 16-bit items is too slow to move by elements, so its vectors are realigned in registers.
    __device__ bool IsRagged() const { return sizeof(T) == 2 && rows_ <= 1 && !HasVectors(); }

    // Calls move(item, global) for this lane's share of the aligned vectors, and of the elements around them.
    template <class Move>
    __device__ void ForEachRagged(Move move) const {
        const int head = Head();
#pragma unroll
        for (int i = 0; i < kRunVectors; ++i) {
            const int item = head + (i * kWarpSize + LaneId()) * kVectorItems;
            if (item + kVectorItems <= count_) move(item, reinterpret_cast<uint4*>(start_ + item));
        }
        const int tail = head + (max(count_ - head, 0) & -kVectorItems);
        const int item = LaneId() < head ? LaneId() : tail + LaneId() - head;
        if (item < count_) move(item, start_ + item);
    }

    template <class Move>
    __device__ void ForEachUnit(Move move) const {
        if (HasVectors()) return ForEach<uint4>(move);
        ForEach<T>(move);
    }

    template <class Unit, class Move>
    __device__ void ForEach(Move move) const {
        constexpr int kWidth = sizeof(Unit) / sizeof(T);
        constexpr int kStep = kWarpSize * kWidth;
        constexpr int kSharedStep = kStep / kItems * kRunStride;
        const int first = LaneId() * kWidth;
        char* const shared = Shared(first);
        const auto moveUnit = [&](int i, bool exists, T* global) {
            move(exists, reinterpret_cast<Unit*>(global), reinterpret_cast<Unit*>(shared + i * kSharedStep));
        };
        // With one row all offsets are constants, which saves most of the instructions.
        // One row of 16-bit elements is ragged, and does not come here.
        if (rows_ <= 1 && sizeof(Unit) != 2) {
            T* const global = start_ + first;
#pragma unroll
            for (int i = 0; i < kItems / kWidth; ++i)
                moveUnit(i, i * kStep < count_ - first, global + i * kStep);
            return;
        }
#pragma unroll 8
        for (int i = 0; i < kItems / kWidth; ++i) {
            const int row = (first + i * kStep) >> spanBits_;
            const int position = (first + i * kStep) & ((1 << spanBits_) - 1);
            moveUnit(i, row < rows_ && position < count_, start_ + (row * stride_ + position));
        }
    }

    T* start_;
    int stride_;
    int spanBits_;  // the logarithm of the places that each row has
    int rows_;
    int count_;  // of each row's items
};

}  // namespace kbest::fold::cuda
