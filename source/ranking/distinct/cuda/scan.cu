// TopKDistinct's pass on a GPU: a warp reads a piece in order, and keeps a sorted list with one entry a lane.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "ranking/distinct/problem.h"
#include "select/cuda/item.cuh"
#include "select/cuda/sizes.h"

namespace kbest::ranking {
namespace {

constexpr int kWarps = 4;
constexpr int kLoads = 8;  // that a lane has in flight
static_assert(kGpuScanWidth == kWarpSize);

// Lane i holds the i-th best key so far and its first position. The other members are the same in all lanes.
template <class K>
struct WarpList {
    int capacity;
    int count = 0;
    K worst = 0;  // valid when the list is full
    K key = 0;
    int position = -1;

    // Each lane offers an item, unless its position is -1. Lower lanes hold the earlier of equal items.
    __device__ void Offer(K offeredKey, int offeredPosition) {
        bool isPending = offeredPosition >= 0;
        while (const unsigned pending =
                   __ballot_sync(kFullWarp, isPending && (count < capacity || offeredKey > worst))) {
            const int source = __ffs(static_cast<int>(pending)) - 1;
            const K newKey = Shuffle(offeredKey, source);
            Insert(newKey, Shuffle(offeredPosition, source));
            isPending = isPending && offeredKey != newKey;
        }
    }

    __device__ void Insert(K newKey, int newPosition) {
        const bool isFilled = LaneId() < count;
        if (__any_sync(kFullWarp, isFilled && key == newKey)) return;
        const int place = __popc(__ballot_sync(kFullWarp, isFilled && key > newKey));
        const K keyBefore = __shfl_up_sync(kFullWarp, key, 1);
        const int positionBefore = __shfl_up_sync(kFullWarp, position, 1);
        if (LaneId() >= place) {
            key = LaneId() == place ? newKey : keyBefore;
            position = LaneId() == place ? newPosition : positionBefore;
        }
        count = min(count + 1, capacity);
        worst = Shuffle(key, capacity - 1);
    }
};

template <class T>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    DistinctScanKernel(const __grid_constant__ DistinctScan scan) {
    AwaitEarlierKernels();
    const std::int64_t number = std::int64_t{blockIdx.x} * kWarps + WarpId();
    if (number >= scan.TaskCount()) return;
    const DistinctScan::Task task = scan.TaskAt(number);

    WarpList<select::Key<T>> list{scan.k};
    for (std::int64_t first = task.begin; first < task.end; first += kLoads * kWarpSize) {
        int positions[kLoads];
        select::Bits<T> loaded[kLoads];
#pragma unroll
        for (int step = 0; step < kLoads; ++step) {
            const std::int64_t i = first + step * kWarpSize + LaneId();
            positions[step] = i < task.end ? task.Position(i) : -1;
        }
#pragma unroll
        for (int step = 0; step < kLoads; ++step)
            loaded[step] = task.input.At<select::Bits<T>>(max(positions[step], 0));
#pragma unroll
        for (int step = 0; step < kLoads; ++step) {
            const select::Key<T> key =
                select::KeyOf<T>(loaded[step], select::Ranking::Of(scan.input.type, scan.largest));
            list.Offer(key, key <= task.greatestKey ? positions[step] : -1);
        }
    }
    if (LaneId() < scan.k)
        task.found.At<int>(task.firstSlot + LaneId()) = LaneId() < list.count ? list.position : -1;
}

}  // namespace

void LaunchDistinctScan(const DistinctScan& scan, CUstream_st* stream) {
    const LaunchShape shape{select::CeilDiv<std::int64_t>(scan.TaskCount(), kWarps), kWarps * kWarpSize};
    select::DispatchKeyType(scan.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<DistinctScanKernel<T>>("TopKDistinct: scan", shape, stream, scan);
    });
}

}  // namespace kbest::ranking
