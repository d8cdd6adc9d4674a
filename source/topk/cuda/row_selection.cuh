// The phases of the block radix select (block_radix.cu). The stripes kernel ends with them too.
#pragma once

#include "select/cuda/block_selector.cuh"
#include "select/cuda/cluster.cuh"
#include "select/cuda/group_maxima.cuh"
#include "select/paths.h"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {

using namespace select;

template <class T>
class RowSelection {
public:
    __device__ RowSelection(const Batch& batch, const BlockRadixPlan& plan, unsigned row)
        : batch_(batch),
          plan_(plan),
          row_(row),
          selector_(plan.selector.state.Data<typename Selector::State>(), plan.selector.histogram.Data()),
          items_(plan.secondBuffer.Data<Item>()),
          spare_(plan.firstBuffer.Data<Item>()) {
        selector_.Clear();
        // Computing the addresses here overlaps the previous kernel, and shortens the end of this one.
        static_assert(sizeof(RowAddresses<T>) <= kAddressesBytes);
        const RowAddresses<T> addresses = RowAccess<T>(batch, row_).Output().addresses;
        if (threadIdx.x == 0) *plan.addresses.Data<RowAddresses<T>>() = addresses;
    }

    // The cluster's blocks write the fused level, if there is one, into the leader's shared memory.
    __device__ void BuildFusedLevel(const Row<T>& input) const {
        if (!plan_.hasFusedLevel) return __syncthreads();
        const int below = plan_.pyramid.levels;
        const Row<T> row = Level(input, below);
        const int groupShift = plan_.pyramid.maxima[below].groupShift;
        const LeaderArray<Bits<T>> fused(plan_.secondBuffer.Data<Bits<T>>(), plan_.arrivals.Data());
        const GroupMaxima<T, LeaderArray<Bits<T>>> maxima{row, groupShift, batch_.ranking, fused};
        const unsigned tiles = CeilDiv(row.Vectors(), maxima.kTileVectors);
        const unsigned warps = Cluster::Size() * (blockDim.x / kWarpSize);
        for (unsigned tile = WarpId() * Cluster::Size() + Cluster::Rank(); tile < tiles; tile += warps) {
            maxima.WriteTile(tile);
        }
        fused.Complete(row.Groups(groupShift));
    }

    // Walks from the top level to the input. The candidates of each level are the groups to read in the next.
    template <bool kMayHaveGroups = true>
    __device__ void Descend(const Row<T>& input, unsigned k) {
        int level = kMayHaveGroups ? plan_.pyramid.levels + (plan_.hasFusedLevel ? 1 : 0) : 0;
        RowSource<T> source =
            RowSource<T>::Whole(kMayHaveGroups ? Level(input, level) : input, batch_.ranking);
        if (level == 0) source.Prefetch();
        window_ = selector_.Bound(source, k);
        bestKey_ = window_.bestKey;
        bool isTight = Selector::HasTightBound(k) || source.row.length <= k;
        while (true) {
            SelectCandidates(source, k, isTight, level == 0);
            SwapBuffers();
            if (level == 0) return;

            const int shift = plan_.pyramid.maxima[--level].groupShift;
            source = RowSource<T>::Listed(Level(input, level), batch_.ranking, items_, count_, shift);
            source.Prefetch();
            window_ = window_.Below(bestKey_, GroupBits<T>(shift), source.row.head, source.row.length);
            isTight = true;
        }
    }

    // Replaces Descend when one of the plan's buffers already holds all the items that reach `bound`.
    __device__ void UseCandidates(const ItemOf<T>* items, unsigned count, const ItemOf<T>& bound,
                                  unsigned length) {
        if (items != items_) SwapBuffers();
        count_ = count;
        bestKey_ = kGreatestKey<T>;
        window_.worstKey = bound.key;
        window_.lastIndex = min(bound.Index(), length - 1);
    }

    // Writes the best k of the candidates.
    __device__ void WriteResults(unsigned k, unsigned length) {
        const RowOutput<T> output{batch_, *plan_.addresses.Data<RowAddresses<T>>()};
        const auto write = [&](unsigned rank, const Item& item) { output.Write(rank, item); };
        const auto window = [&] { return CandidateWindow(length); };
        selector_.Order({items_, count_, spare_}, k, batch_.problem.sorted, window, length, write);
        output.WriteAll(nullptr, 0, k, static_cast<unsigned>(batch_.problem.K()));
    }

private:
    using Item = ItemOf<T>;
    using Selector = BlockSelector<Key<T>>;

    __device__ Row<T> Level(const Row<T>& input, int level) const {
        Row<T> row = LevelOf(batch_, plan_.pyramid, row_, input, level);
        if (level > plan_.pyramid.levels) row.data = plan_.secondBuffer.Data<Bits<T>>();
        return row;
    }

    // Fills the spare buffer with the best k of a level, and perhaps some more. With a tight window one pass
    // is enough, unless many items lie near the bound. If they tie, it next guesses the last index needed. If
    // that fails too, or they differ, it narrows the window by histograms, which always works.
    __device__ void SelectCandidates(const RowSource<T>& source, unsigned k, bool isTight, bool isInput) {
        enum class Cut { Proven, Guessed, Narrowed };
        const unsigned provenLastIndex = window_.lastIndex;
        for (Cut cut = isTight ? Cut::Proven : Cut::Narrowed;;) {
            if (cut == Cut::Narrowed) {
                window_.lastIndex = provenLastIndex;
                if (NarrowEnough(source, k, isInput)) break;
            }
            count_ = selector_.Collect(source, window_, spare_, plan_.capacity);
            CountOutcome(cut == Cut::Guessed, k);
            if (count_ <= plan_.capacity && (count_ >= k || cut != Cut::Guessed)) return;
            cut = cut == Cut::Proven && OverflowIsMostlyTies() ? Cut::Guessed : Cut::Narrowed;
            window_.lastIndex = GuessLastIndex(k);
        }
        CountPath(Path::GpuCollectedExactly);
        selector_.CollectExactly(source, window_, k, spare_);
        count_ = k;
    }

    __device__ void CountOutcome(bool isGuess, unsigned k) const {
        const bool overflows = count_ > plan_.capacity;
        CountPath(isGuess ? Path::GpuTieGuessTooHigh : Path::GpuBufferOverflowed, overflows);
        CountPath(count_ < k ? Path::GpuTieGuessTooLow : Path::GpuTieGuessAccepted, isGuess && !overflows);
    }

    // Narrows the window until its items fit the buffer, or until CollectExactly can finish, and returns
    // whether to call that. Surplus groups must be read again, but surplus results cost little if they are
    // sorted anyway.
    __device__ bool NarrowEnough(const RowSource<T>& source, unsigned k, bool isInput) {
        const unsigned enough = isInput ? plan_.capacity : k + k / 16;
        do {
            CountPath(Path::GpuNarrowedOverIndices, !window_.IsOverKeys());
            selector_.Count(source, window_);
            window_ = selector_.Narrow(window_, k, source.row.length);
            CountPath(Path::GpuNarrowedAgain, window_.admitted > enough && !Selector::IsNarrow(window_));
        } while (window_.admitted > enough && !Selector::IsNarrow(window_));
        return Selector::IsNarrow(window_) &&
               (window_.admitted > enough || (isInput && !batch_.problem.sorted));
    }

    // Judges by three items of the full buffer. Every thread reads the same ones, so the compiler knows that
    // the branch is uniform. After a vote it would not know, and the kernel would spill registers.
    __device__ bool OverflowIsMostlyTies() const {
        int ties = 0;
#pragma unroll
        for (unsigned fifth = 1; fifth <= 3; ++fifth)
            ties += spare_[fifth * (plan_.capacity / 5)].key == window_.worstKey ? 1 : 0;
        __syncthreads();  // the next pass overwrites them
        return ties >= 2;
    }

    // If the ties at the bound are spread evenly over the indices, this cuts them down to between k and the
    // capacity. The next count tells.
    __device__ unsigned GuessLastIndex(unsigned k) const {
        const float share =
            __fdividef(0.5F * static_cast<float>(k + plan_.capacity), static_cast<float>(count_));
        return min(static_cast<unsigned>(share * static_cast<float>(window_.lastIndex)), window_.lastIndex);
    }

    // The range of the candidates. An unknown best key is measured first, or the bins would be too wide.
    __device__ Window<Key<T>> CandidateWindow(unsigned length) const {
        const Key<T> best = bestKey_ == kGreatestKey<T> ? selector_.BestKeyOf(items_, count_) : bestKey_;
        Window<Key<T>> window = Window<Key<T>>::Over(best, window_.worstKey, length);
        window.lastIndex = window_.lastIndex;
        return window;
    }

    __device__ void SwapBuffers() {
        Item* const filled = spare_;
        spare_ = items_;
        items_ = filled;
    }

    const Batch& batch_;
    const BlockRadixPlan& plan_;
    unsigned row_;
    Selector selector_;
    Key<T> bestKey_ = 0;
    Window<Key<T>> window_{};
    Item* items_;
    Item* spare_;
    unsigned count_ = 0;
};

}  // namespace kbest::topk
