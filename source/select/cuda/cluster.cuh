// A block's cluster, whose size is a power of two. Before sm_90 every block is a cluster of one.
#pragma once

namespace kbest::select {

struct Cluster {
#if __CUDA_ARCH__ >= 900
    __device__ static unsigned Id() { return blockIdx.x >> __popc(Size() - 1); }
    __device__ static unsigned Size() { return __clusterSizeInBlocks(); }
    __device__ static unsigned Rank() { return __clusterRelativeBlockRank(); }

    // Returns when every block of the cluster runs. It orders no memory, which would cost a fence.
    __device__ static void AwaitStart() {
        if (Size() == 1) return;
        __cluster_barrier_arrive_relaxed();
        __cluster_barrier_wait();
    }

    __device__ static void Sync() {
        if (Size() == 1) return __syncthreads();
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
    }

    // The same shared memory in the cluster's first block. That block must have started.
    template <class T>
    __device__ static T* InLeader(T* shared) {
        return Size() == 1 ? shared : static_cast<T*>(__cluster_map_shared_rank(shared, 0));
    }
#else
    __device__ static unsigned Id() { return blockIdx.x; }
    __device__ static unsigned Size() { return 1; }
    __device__ static unsigned Rank() { return 0; }
    __device__ static void AwaitStart() {}
    __device__ static void Sync() { __syncthreads(); }

    template <class T>
    __device__ static T* InLeader(T* shared) {
        return shared;
    }
#endif
};

}  // namespace kbest::select
