// A thread's run of wide items in registers, and its way from and to global memory.
//
// Where rows are contiguous, or only a few lie side by side, a warp moves its 32 runs together through its
// shared slots, so that neighbouring lanes touch neighbouring addresses. Otherwise each thread moves its own,
// which coalesces across rows.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "reduce/cuda/place.cuh"

namespace kbest::reduce::cuda {

// The runs of a warp, each of kItems elements of type T.
template <class T, int kItems>
class WarpRuns {
public:
    static constexpr int kVectorItems = sizeof(uint4) / sizeof(T);

    // The same for all of a launch. Tiny rows coalesce without it. Rows that share a warp must be evenly
    // spaced, and near enough for 32-bit offsets.
    __device__ static bool Suits(const Tiling& tiling, const RowView& view) {
        constexpr int kMaxStride = 1 << 25;
        if (tiling.isAcross) return sizeof(T) << tiling.rowBits < kSectorBytes;
        if (view.along != 1 || tiling.n <= 8) return false;
        return tiling.laneBits >= kWarpBits ||
               (view.innerCount == 1 && -kMaxStride < view.outer && view.outer < kMaxStride);
    }

    __device__ WarpRuns(const Tiling& tiling, const RowView& view, const Run& run)
        : stride_(static_cast<int>(view.outer)) {
        const int laneBits = min(tiling.laneBits, kWarpBits);
        const std::int64_t row = run.row - (LaneId() >> laneBits);
        const std::int64_t first = run.first - (LaneId() & ((1 << laneBits) - 1)) * kItems;
        start_ = view.At<T>(row, first);
        spanBits_ = laneBits + tiling.runBits;
        rows_ = Place::Clamp(tiling.rows - row, kWarpSize >> laneBits);
        count_ = rows_ == 0 ? 0 : Place::Clamp(tiling.n - first, 1 << spanBits_);
    }

    // The calling thread's run in shared memory.
    __device__ static uint4* Own() { return reinterpret_cast<uint4*>(Shared(LaneId() * kItems)); }

    __device__ static void Fetch(const Tiling& tiling, const RowView& view, const Run& run) {
        ForEachOf(tiling, view, run, [](bool exists, auto* global, auto* shared) {
            if constexpr (sizeof(*global) >= 4) {
                if (exists) __pipeline_memcpy_async(shared, global, sizeof(*global));
            } else {
                *shared = exists ? *global : T{};
            }
        });
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();
    }

    __device__ static void Flush(const Tiling& tiling, const RowView& view, const Run& run) {
        __syncwarp();
        ForEachOf(tiling, view, run, [](bool exists, auto* global, auto* shared) {
            if (exists) *global = *shared;
        });
    }

private:
    // An odd number of vectors avoids bank conflicts.
    static constexpr unsigned kRunStride = kItems * sizeof(T) | sizeof(uint4);

    __device__ static char* Shared(unsigned item) {
        return Slot(threadIdx.x - LaneId()) + item / kItems * kRunStride + item % kItems * sizeof(T);
    }

    // Calls move(exists, global, shared) for this lane's share of the warp's runs.
    template <class Move>
    __device__ static void ForEachOf(const Tiling& tiling, const RowView& view, const Run& run, Move move) {
        if (!tiling.isAcross) return WarpRuns(tiling, view, run).ForEachUnit(move);
        // A lane stays in its row, and takes turns with that row's other lanes.
        const int turns = kWarpSize >> tiling.rowBits;
        const int turn = LaneId() >> tiling.rowBits;
        const int column = LaneId() - (turn << tiling.rowBits);
        const std::int64_t first = run.first - turn * kItems;
        const int count = run.row < tiling.rows ? Place::Clamp(tiling.n - first, turns * kItems) : 0;
        T* global = view.At<T>(run.row, first + turn);
#pragma unroll 8
        for (int i = 0; i < kItems; ++i, global += turns * view.along) {
            const unsigned position = i * turns + turn;
            const unsigned owner = (position / kItems << tiling.rowBits) + column;
            move(static_cast<int>(position) < count, global,
                 reinterpret_cast<T*>(Shared(owner * kItems + position % kItems)));
        }
    }

    // Vectors where all of them are aligned and whole, and else elements.
    template <class Move>
    __device__ void ForEachUnit(Move move) const {
        const bool hasVectors = reinterpret_cast<std::uintptr_t>(start_) % sizeof(uint4) == 0 &&
                                count_ % kVectorItems == 0 && (rows_ <= 1 || stride_ % kVectorItems == 0);
        if (hasVectors) return ForEach<uint4>(move);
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
        if (rows_ <= 1) {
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

template <class Wide>
struct Items {
    static constexpr int kCount = kRunBytes / sizeof(Wide);

    Wide at[kCount];

    // Whole warps call it. Items past run.count hold anything until Pad. Source is the input's own wide type.
    template <class Source = Wide>
    __device__ void Load(const Tiling& tiling, const RowView& input, const Run& run) {
        VisitElementType<Source>(input.type, [&]<class T>(T) { LoadAs<T>(tiling, input, run); });
    }

    // All threads call it, as their last use of shared memory.
    __device__ void Store(const Tiling& tiling, const RowView& output, const Run& run) const {
        VisitElementType<Wide>(output.type, [&]<class T>(T) { StoreAs<T>(tiling, output, run); });
    }

    __device__ void Pad(const Run& run, Wide padding) {
        if (run.count == kCount) return;
#pragma unroll
        for (int i = 0; i < kCount; ++i) at[i] = i < run.count ? at[i] : padding;
    }

    template <class Function>
    __device__ void Map(Function function) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) at[i] = function(at[i]);
    }

    // Combines leaf(item) along the tree.
    template <int kFirst = 0, int kSize = kCount, class Leaf, class Combine>
    __device__ Wide Fold(Leaf leaf, Combine combine) const {
        if constexpr (kSize == 1) {
            return leaf(at[kFirst]);
        } else {
            const Wide left = Fold<kFirst, kSize / 2>(leaf, combine);
            return combine(left, Fold<kFirst + kSize / 2, kSize / 2>(leaf, combine));
        }
    }

private:
    template <class T>
    __device__ void LoadAs(const Tiling& tiling, const RowView& input, const Run& run) {
        using Warp = WarpRuns<T, kCount>;
        if (!Warp::Suits(tiling, input)) {
            const T* item = input.At<T>(run.row, run.first);
#pragma unroll
            for (int i = 0; i < kCount; ++i, item += input.along)
                at[i] = ToWide<Wide>(i < run.count ? *item : T{});
            return;
        }
        Warp::Fetch(tiling, input, run);
#pragma unroll
        for (int v = 0; v < kCount / Warp::kVectorItems; ++v) {
            const uint4 vector = Warp::Own()[v];
            T elements[Warp::kVectorItems];
            memcpy(elements, &vector, sizeof vector);
#pragma unroll
            for (int i = 0; i < Warp::kVectorItems; ++i)
                at[v * Warp::kVectorItems + i] = ToWide<Wide>(elements[i]);
        }
        __syncwarp();  // the slots are free again only when every lane has its run
    }

    template <class T>
    __device__ void StoreAs(const Tiling& tiling, const RowView& output, const Run& run) const {
        using Warp = WarpRuns<T, kCount>;
        if (!Warp::Suits(tiling, output)) {
            T* item = output.At<T>(run.row, run.first);
#pragma unroll
            for (int i = 0; i < kCount; ++i, item += output.along) {
                if (i < run.count) *item = FromWide<T>(at[i]);
            }
            return;
        }
        __syncwarp();  // a narrow run lies in another lane's slot, which that lane may still be reading
#pragma unroll
        for (int v = 0; v < kCount / Warp::kVectorItems; ++v) {
            T elements[Warp::kVectorItems];
#pragma unroll
            for (int i = 0; i < Warp::kVectorItems; ++i)
                elements[i] = FromWide<T>(at[v * Warp::kVectorItems + i]);
            Warp::Own()[v] = math::BitCast<uint4>(elements);
        }
        Warp::Flush(tiling, output, run);
    }
};

}  // namespace kbest::reduce::cuda
