// One block's slice of a row of logits. What fits is copied to shared memory once, for all passes to read.
#pragma once

#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include <cuda_pipeline_primitives.h>

#include "decode/sample/problem.h"
#include "select/cuda/cluster.cuh"
#include "select/cuda/row.cuh"

namespace kbest::sampling {

// Makes the compiler keep a pointer to shared memory, instead of deriving it again from a slow special
// register. Settled does that for other values, but on such a pointer it makes nvcc 13.0 hang.
template <class T>
__device__ T* KeptInRegister(T* shared) {
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
    return static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kFullWarp, address, 0)));
}

// The words in each of a row's 2^shift slices. A multiple of the widest vector aligns them alike.
KBEST_HOST_DEVICE constexpr unsigned SliceWords(unsigned vocabulary, unsigned shift) {
    return (((vocabulary - 1) >> shift) + 8) & ~7U;
}

// A thread always takes the same vectors, so it needs no barrier to read what it has copied.
template <class T>
class Slice {
public:
    using Vector = select::Vector<T>;
    static constexpr int kWidth = Vector::kWidth;

    // `copy` holds up to `capacity` vectors. Any more are read from global memory at each pass.
    __device__ Slice(const Problem& problem, std::int64_t row, Vector* copy, unsigned capacity)
        : copy_(KeptInRegister(copy)), capacity_(capacity) {
        const unsigned vocabulary = problem.vocabulary;
        const unsigned words = SliceWords(vocabulary, select::Cluster::SizeShift());
        const core::Row logits = problem.logits(row);
        first_ = min(select::Cluster::Rank() * words, vocabulary);
        row_ = select::Row<T>::Of(logits.Address<T>(first_), logits.stride, min(words, vocabulary - first_));
    }

    __device__ void StartCopy() const {
        const unsigned end = min(row_.Vectors(), capacity_);
        const unsigned firstWhole = row_.FirstWhole();
        const unsigned endOfWhole = min(firstWhole + row_.WholeVectors(), end);
        unsigned vector = threadIdx.x + (threadIdx.x < firstWhole ? blockDim.x : 0);
        const Vector* from = row_.Address(vector);
#pragma unroll 4
        for (; vector < endOfWhole; vector += blockDim.x, from += blockDim.x)
            __pipeline_memcpy_async(copy_ + vector, from, sizeof(Vector));
        __pipeline_commit();
        // What does not fit is prefetched into L2, a cache line for each thread.
        for (unsigned line = end + 8 * threadIdx.x; line < firstWhole + row_.WholeVectors();
             line += 8 * blockDim.x)
            PrefetchToL2(row_.Address(line));
        if (threadIdx.x < min(firstWhole, end)) copy_[0] = Padded(row_, 0);
#pragma unroll 1
        for (; vector < end; vector += blockDim.x) copy_[vector] = Padded(row_, vector);
    }

    __device__ void AwaitCopy() const { __pipeline_wait_prior(0); }

    // Calls visit(vectors, step) with an array of up to kAtOnce of the thread's vectors, from its step-th on.
    // They are padded with -inf at the slice's ends.
    template <int kAtOnce, class Visit>
    __device__ void ForEachVector(const Visit& visit) const {
        const unsigned copied = min(row_.Vectors(), capacity_);
        unsigned vector = threadIdx.x;
        unsigned step = 0;
#pragma unroll 1
        for (; vector + (kAtOnce - 1) * blockDim.x < copied;
             vector += kAtOnce * blockDim.x, step += kAtOnce) {
            Vector loaded[kAtOnce];
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) loaded[i] = Vector::Load(copy_ + vector + i * blockDim.x);
            visit(loaded, step);
        }
        // The first iteration that reaches past the copy may still begin inside it.
#pragma unroll 1
        for (; vector + (kAtOnce - 1) * blockDim.x < row_.FirstWhole() + row_.WholeVectors();
             vector += kAtOnce * blockDim.x, step += kAtOnce) {
            Vector loaded[kAtOnce];
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                const unsigned own = vector + i * blockDim.x;
                loaded[i] = Vector::Load(own < capacity_ ? copy_ + own : row_.Address(own));
            }
            visit(loaded, step);
        }
#pragma unroll 1
        for (; vector < row_.Vectors(); vector += blockDim.x, ++step) {
            const Vector loaded[1] = {VectorAt(step)};
            visit(loaded, step);
        }
    }

    // The thread's vectors, one at a time.
    __device__ bool Has(unsigned step) const { return threadIdx.x + step * blockDim.x < row_.Vectors(); }
    __device__ unsigned FirstWordAt(unsigned step) const {
        return first_ + row_.FirstIndex(threadIdx.x + step * blockDim.x);
    }
    __device__ Vector VectorAt(unsigned step) const {
        const unsigned vector = threadIdx.x + step * blockDim.x;
        if (vector < capacity_) return Vector::Load(copy_ + vector);
        return row_.IsWhole(vector) ? Vector::Load(row_.Address(vector)) : Padded(row_, vector);
    }

    template <int kCount>
    __device__ static float Logit(const Vector (&vectors)[kCount], int i) {
        return Widen(vectors[i / kWidth][i % kWidth]);
    }

    __device__ static float Widen(select::Bits<T> bits) { return math::Widen(math::BitCast<T>(bits)); }

private:
    __device__ __noinline__ static Vector Padded(select::Row<T> row, unsigned vector) {
        select::Bits<T> elements[kWidth];
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
            const unsigned index = row.FirstIndex(vector) + i;
            elements[i] = index < row.length ? row.data[index * row.stride] : select::Order<T>::kLeast;
        }
        return Vector::Of(elements);
    }

    Vector* copy_;
    unsigned capacity_;
    unsigned first_;
    select::Row<T> row_;
};

}  // namespace kbest::sampling
