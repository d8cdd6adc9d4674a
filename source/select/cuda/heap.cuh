// One thread's best items so far, as a binary heap in shared memory with the worst at the root.
#pragma once

#include "select/cuda/item.cuh"

namespace kbest::select {

// Slot s of thread t is at s * blockDim.x + t, so lanes never share a bank wherever each is in its heap.
template <class K>
class ThreadHeap {
public:
    // The heap starts as `size` empty items, which it writes with Clear.
    __device__ ThreadHeap(Item<K>* storage, unsigned thread, unsigned size)
        : slots_(storage + thread), size_(size), empty_(size) {}

    __device__ void Clear() {
        for (unsigned slot = 0; slot < size_; ++slot) (*this)[slot] = Item<K>{};
    }

    __device__ Item<K>& operator[](unsigned slot) const { return slots_[slot * blockDim.x]; }
    __device__ Item<K> Worst() const { return slots_[0]; }

    // The empty items are the first slots. Filling those from the last builds the heap bottom-up, where most
    // items have little way to sink.
    __device__ void Offer(const Item<K>& item) {
        if (!item.Beats(Worst())) return;
        if (empty_ > 0) --empty_;
        Sink(empty_, item);
    }

    // No Offer may follow.
    __device__ Item<K> PopWorst() {
        const Item<K> worst = Worst();
        --size_;
        Sink(0, (*this)[size_]);
        return worst;
    }

private:
    __device__ void Sink(unsigned slot, Item<K> item) {
        for (unsigned child = 2 * slot + 1; child < size_; child = 2 * slot + 1) {
            const unsigned sibling = min(child + 1, size_ - 1);
            const Item<K> left = (*this)[child];
            const Item<K> right = (*this)[sibling];
            const bool goRight = left.Beats(right);
            const Item<K> worse = goRight ? right : left;
            if (!item.Beats(worse)) break;
            (*this)[slot] = worse;
            slot = goRight ? sibling : child;
        }
        (*this)[slot] = item;
    }

    Item<K>* slots_;
    unsigned size_;
    unsigned empty_;
};

}  // namespace kbest::select
