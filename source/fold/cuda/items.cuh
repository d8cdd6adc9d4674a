// A thread's run of wide items in registers, and its way from and to global memory: with its warp where rows
// are contiguous or only a few lie side by side, and else alone, which coalesces across rows.
#pragma once

#include "fold/cuda/warp_runs.cuh"

namespace kbest::fold::cuda {

struct Nothing {
    __device__ void operator()() const {}
};

template <class Wide>
struct Items {
    static constexpr int kCount = kRunBytes / sizeof(Wide);

    Wide at[kCount];

    // Whole warps call it. Items past run.count hold anything until Pad. Source is the input's own wide type.
    // `ready` is called once the addresses are worked out, just before the first load.
    template <class Source = Wide, class Ready = Nothing>
    __device__ void Load(const Tiling& tiling, const Table& input, const Run& run, Ready ready = {}) {
        DispatchDataType<TypesIn<Source>>(
            input.type, [&]<class T>(std::type_identity<T>) { LoadAs<T>(tiling, input, run, ready); });
    }

    // Load as a kernel's first step. Nothing may be loaded before the wait, so a second pass makes its other
    // loads in `alsoLoad`, where they are in flight together with these.
    template <class AlsoLoad>
    __device__ void AwaitAndLoad(const Tiling& tiling, const Table& input, const Run& run,
                                 AlsoLoad alsoLoad) {
        Load(tiling, input, run, [&] {
            AwaitEarlierKernels();
            AdmitNextKernel();
            alsoLoad();
        });
    }

    // All threads call it, as their last use of shared memory.
    __device__ void Store(const Tiling& tiling, const Table& output, const Run& run) const {
        DispatchDataType<TypesIn<Wide>>(
            output.type, [&]<class T>(std::type_identity<T>) { StoreAs<T>(tiling, output, run); });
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
    template <class T, class Ready>
    __device__ void LoadAs(const Tiling& tiling, const Table& input, const Run& run, Ready ready) {
        using Warp = WarpRuns<T, kCount>;
        if (!Warp::Suits(tiling, input)) {
            const T* item = input[run.row].template Address<T>(run.first);
            ready();
#pragma unroll
            for (int i = 0; i < kCount; ++i, item += input.strides.along)
                at[i] = ToWide<Wide>(i < run.count ? *item : T{});
            return;
        }
        uint4 vectors[Warp::kRunVectors + 1];
        Warp::Fetch(tiling, input, run, vectors, ready);
        T elements[kCount];
        memcpy(elements, vectors, sizeof elements);
#pragma unroll
        for (int i = 0; i < kCount; ++i) at[i] = ToWide<Wide>(elements[i]);
    }

    template <class T>
    __device__ void StoreAs(const Tiling& tiling, const Table& output, const Run& run) const {
        using Warp = WarpRuns<T, kCount>;
        if (!Warp::Suits(tiling, output)) {
            T* item = output[run.row].template Address<T>(run.first);
#pragma unroll
            for (int i = 0; i < kCount; ++i, item += output.strides.along) {
                if (i < run.count) *item = FromWide<T>(at[i]);
            }
            return;
        }
        __syncwarp();  // a narrow run lies in another lane's slot, which that lane may still be reading
#pragma unroll
        for (int v = 0; v < Warp::kRunVectors; ++v) {
            T elements[Warp::kVectorItems];
#pragma unroll
            for (int i = 0; i < Warp::kVectorItems; ++i)
                elements[i] = FromWide<T>(at[v * Warp::kVectorItems + i]);
            Warp::Own()[v] = math::BitCast<uint4>(elements);
        }
        Warp::Flush(tiling, output, run);
    }
};

}  // namespace kbest::fold::cuda
