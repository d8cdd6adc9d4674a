// Prefix sums, or prefixes of any associative operation, over a block of 1 to 1,024 threads.
#pragma once

#include <kbest/block/warp.cuh>

namespace kbest {

enum class ScanKind { Inclusive, Exclusive };

// How many values of shared memory BlockExclusiveScan needs.
KBEST_HOST_DEVICE constexpr int BlockExclusiveScanStorage(int threads) { return WarpCount(threads); }

template <class T>
struct ScanResult {
    T before;  // of the threads before this one
    T total;   // of all threads
};

// Scans one value a thread. `op(identity, x)` must be x. All threads call it, and `storage` is free for any
// other use as soon as it returns.
template <class T, class Op>
__device__ ScanResult<T> BlockExclusiveScan(T value, Op op, T identity, T* storage) {
    const int lane = LaneId();
    const int lanes = LaneCount();
    const int warps = WarpCount(static_cast<int>(blockDim.x));
    const T inclusive = WarpInclusiveScan(value, op, lanes);
    const T inWarp = Shuffle(inclusive, max(lane - 1, 0), LaneMask(lanes));
    if (lane == lanes - 1) storage[WarpId()] = inclusive;
    __syncthreads();

    ScanResult<T> result{identity, identity};
    if (blockDim.x % kWarpSize == 0) {
        const T warpTotal = storage[min(lane, warps - 1)];
        if (WarpId() > 0) result.before = WarpReduce(warpTotal, op, WarpId());
        result.total = WarpReduce(warpTotal, op, warps);
    } else {
        // A partial warp may have fewer lanes than there are totals.
        for (int warp = 0; warp < warps; ++warp) {
            if (warp == WarpId()) result.before = result.total;
            result.total = op(result.total, storage[warp]);
        }
    }
    if (lane > 0) result.before = op(result.before, inWarp);
    __syncthreads();  // no thread may reuse the storage while another still reads it
    return result;
}

// Scans a tile of up to threads x kGrain items.
template <class T, int kGrain>
struct BlockScan {
    // Each thread walks kGrain neighbours, so an odd grain puts a warp's 32 reads in 32 banks.
    static_assert(kGrain > 0 && kGrain % 2 == 1, "the grain must be odd");

    KBEST_HOST_DEVICE static constexpr int TileSize(int threads) { return threads * kGrain; }

    // How many values of shared memory Run needs.
    KBEST_HOST_DEVICE static constexpr int Storage(int threads) {
        return TileSize(threads) + BlockExclusiveScanStorage(threads);
    }

    // Scans in[0, count) into out, which may be in, starting from `carry`. Returns the next tile's carry to
    // every thread. `storage` is free for any other use as soon as it returns.
    template <class Op>
    __device__ static T Run(const T* in, T* out, int count, ScanKind kind, Op op, T identity, T carry,
                            T* storage) {
        const int threads = static_cast<int>(blockDim.x);
        const int thread = static_cast<int>(threadIdx.x);

        // Load: neighbouring threads read neighbouring items.
#pragma unroll
        for (int step = 0; step < kGrain; ++step) {
            const int i = step * threads + thread;
            storage[i] = i < count ? in[i] : identity;
        }
        __syncthreads();

        carry = InPlace(storage, kind, op, identity, carry, storage + TileSize(threads));

        // Store, as the items were loaded.
        for (int i = thread; i < count; i += threads) out[i] = storage[i];
        __syncthreads();
        return carry;
    }

    // The middle phase of Run, for a whole tile that is already in shared memory and visible to the block.
    // `storage` is BlockExclusiveScan's. The results are visible when it returns.
    template <class Op>
    __device__ static T InPlace(T* tile, ScanKind kind, Op op, T identity, T carry, T* storage) {
        // The threads' sums first, then each thread's own items.
        T* const mine = tile + threadIdx.x * kGrain;
        T sum = mine[0];
#pragma unroll
        for (int i = 1; i < kGrain; ++i) sum = op(sum, mine[i]);
        const ScanResult<T> scan = BlockExclusiveScan(sum, op, identity, storage);
        T running = op(carry, scan.before);
#pragma unroll
        for (int i = 0; i < kGrain; ++i) {
            const T next = op(running, mine[i]);
            mine[i] = kind == ScanKind::Inclusive ? next : running;
            running = next;
        }
        __syncthreads();
        return op(carry, scan.total);
    }
};

}  // namespace kbest
