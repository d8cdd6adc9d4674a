// Thread block clusters, whose blocks can read each other's shared memory, and an array that they fill for
// their first block, the leader. Before sm_90 every block is a cluster of one.
#pragma once

#include <cstdint>

namespace kbest::select {

// Stands in for Cluster in a kernel that is never launched in clusters, and saves it the run-time checks.
struct LoneBlock {
    __device__ static unsigned Size() { return 1; }
    __device__ static unsigned SizeShift() { return 0; }
    __device__ static unsigned Id() { return blockIdx.x; }
    __device__ static unsigned Rank() { return 0; }
    template <class T>
    __device__ static const T* At(const T* own, unsigned /*rank*/) {
        return own;
    }
    template <class Result, class T, class Op>
    __device__ static Result Fold(const T* own, Op /*op*/) {
        return *own;
    }
    __device__ static void Sync() { __syncthreads(); }
    __device__ static void Arrive() {}
    __device__ static void Wait() {}
};

#if __CUDA_ARCH__ >= 900

// The size is a power of two, at most 16.
struct Cluster {
    __device__ static unsigned Size() { return __clusterSizeInBlocks(); }
    __device__ static unsigned SizeShift() { return __popc(Size() - 1); }
    __device__ static unsigned Id() { return blockIdx.x >> SizeShift(); }
    __device__ static unsigned Rank() { return __clusterRelativeBlockRank(); }

    // The same place in the shared memory of the block with this rank.
    template <class T>
    __device__ static const T* At(const T* own, unsigned rank) {
        return static_cast<const T*>(__cluster_map_shared_rank(own, rank));
    }

    // Combines what every block holds at this place. The loads are in flight together.
    template <class Result, class T, class Op>
    __device__ static Result Fold(const T* own, Op op) {
        const auto fold = [&]<unsigned kSize>() {
            T terms[kSize];
#pragma unroll
            for (unsigned rank = 0; rank < kSize; ++rank) terms[rank] = *At(own, rank);
            Result result = terms[0];
#pragma unroll
            for (unsigned rank = 1; rank < kSize; ++rank) result = op(result, Result{terms[rank]});
            return result;
        };
        if (Size() >= 8) return Size() == 8 ? fold.template operator()<8>() : fold.template operator()<16>();
        if (Size() == 1) return *own;
        return Size() == 2 ? fold.template operator()<2>() : fold.template operator()<4>();
    }

    // A barrier for all threads, after which they see what each block has written to its own shared memory.
    // Ordering global memory too would cost a device-wide fence.
    __device__ static void Sync() {
        if (Size() == 1) return __syncthreads();
#if CUDART_VERSION >= 12080
        asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
        Arrive();
        Wait();
        asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
#else
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
#endif
    }

    // The halves of a barrier that orders no memory. A thread arrives once it has used all that it read from
    // other blocks, and waits before its block exits or overwrites what they read.
    __device__ static void Arrive() {
        if (Size() > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }
    __device__ static void Wait() {
        if (Size() > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
    }
};

// An array in the leader's shared memory. A cluster barrier that orders memory costs a device-wide fence, so
// 4-byte elements travel as asynchronous stores, whose bytes the leader counts in `arrivals`. There is no
// narrower such store, and the 8-byte one faults under compute-sanitizer's synccheck.
template <class Element>
class LeaderArray {
public:
    // The whole cluster calls it first. It returns when the leader runs and can receive.
    __device__ static void Prepare(std::uint64_t* arrivals) {
        if (Cluster::Size() == 1) return;
        if (kCountsBytes && threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(Address(arrivals)) : "memory");
            asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        }
        __syncwarp();
        __cluster_barrier_arrive_relaxed();
        __cluster_barrier_wait();
    }

    __device__ LeaderArray(Element* array, std::uint64_t* arrivals)
        : array_(array), arrivals_(Address(arrivals)) {}

    __device__ void Put(unsigned i, Element value) const {
        if (Cluster::Size() == 1) {
            array_[i] = value;
        } else if constexpr (kCountsBytes) {
            asm volatile(
                "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                    InLeader(Address(array_ + i))),
                "r"(value), "r"(InLeader(arrivals_))
                : "memory");
        } else {
            static_cast<Element*>(__cluster_map_shared_rank(array_, 0))[i] = value;
        }
    }

    // The whole cluster calls it, having put each of `count` elements once. It is also a block barrier.
    __device__ void Complete(unsigned count) const {
        if (Cluster::Size() > 1 && !kCountsBytes) {
            __cluster_barrier_arrive();
            __cluster_barrier_wait();
            return;
        }
        __syncthreads();
        if (Cluster::Size() == 1) return;
        // The PTX manual does not say that a store survives the exit of its block. So the others stay until
        // the leader has all their bytes. The leader only arrives, and goes on at once.
        if (Cluster::Rank() == 0) AwaitBytes(count * sizeof(Element));
        __cluster_barrier_arrive_relaxed();
        if (Cluster::Rank() != 0) __cluster_barrier_wait();
    }

private:
    // CUDA 12.0 has no st.async.
    static constexpr bool kCountsBytes = sizeof(Element) == 4 && CUDART_VERSION >= 12010;

    __device__ static unsigned Address(const void* shared) {
        return static_cast<unsigned>(__cvta_generic_to_shared(shared));
    }

    __device__ static unsigned InLeader(unsigned address) {
        asm("mapa.shared::cluster.u32 %0, %0, 0;" : "+r"(address));
        return address;
    }

    __device__ void AwaitBytes(unsigned bytes) const {
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrivals_), "r"(bytes)
                         : "memory");
        }
        unsigned arrived = 0;
        do {
            asm volatile(
                "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0; "
                "selp.u32 %0, 1, 0, p; }"
                : "=r"(arrived)
                : "r"(arrivals_)
                : "memory");
        } while (arrived == 0);
    }

    Element* array_;
    unsigned arrivals_;
};

#else

struct Cluster : LoneBlock {};

template <class Element>
class LeaderArray {
public:
    __device__ static void Prepare(std::uint64_t* /*arrivals*/) {}
    __device__ LeaderArray(Element* array, std::uint64_t* /*arrivals*/) : array_(array) {}
    __device__ void Put(unsigned i, Element value) const { array_[i] = value; }
    __device__ void Complete(unsigned /*count*/) const { __syncthreads(); }

private:
    Element* array_;
};

#endif

}  // namespace kbest::select
