// Stripe maxima, for k up to 256 in contiguous rows of floats: one launch, with a cluster for each row. The
// row's vectors are split into interleaved stripes, eight for each thread.
//   1. Each thread reads its stripes, and keeps their maxima in registers.
//   2. The cluster finds a bound from those maxima.
//   3. Threads read only the stripes that reach the bound again, and list the candidates.
//   4. The first block gathers the lists and sorts them. If they overflow, it selects from the row itself.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/part_bound.cuh"
#include "topk/cuda/row_selection.cuh"

namespace kbest::topk {
namespace {

// A thread's stripes. Stripe s is the row's whole vectors s, s + Period(), s + 2 Period() and so on.
template <class T>
class Stripes {
public:
    static constexpr int kCount = StripesPlan::kStripes;
    static constexpr unsigned kWidth = Vector<T>::kWidth;
    using Item = ItemOf<T>;

    // Blocks interleave warp by warp, so that the winners spread over them even in a row with a trend.
    __device__ Stripes(const Row<T>& row, Ranking ranking)
        : ranking_(ranking),
          thread_((UniformWarpId() * Cluster::Size() + Cluster::Rank()) * kWarpSize + LaneId()) {
        SetRow(row);
    }

    // The whole warp calls it.
    __device__ void SetRow(const Row<T>& row) {
        start_ = Settled(row.Address(row.FirstWhole()));
        vectors_ = Settled(row.WholeVectors());
        firstIndex_ = Settled(row.HeadItems());
    }

    __device__ void TakeMaxima() { ranking_.largest ? TakeMaxima(true) : TakeMaxima(false); }

    __device__ void ReportMaxima(const PartBound<>& parts) const {
        if (Threads() >= parts.Parts()) {
            unsigned best = 0;
#pragma unroll
            for (const unsigned key : keys_) best = max(best, key);
            return parts.Hint(PartOf(thread_, parts), best);
        }
#pragma unroll
        for (int i = 0; i < kCount; ++i) parts.Hint(PartOf(FirstVector(i), parts), keys_[i]);
    }

    __device__ void ReportTies(const PartBound<>& parts, unsigned key) const {
        const bool hasOwnPart = Threads() >= parts.Parts();  // so that each thread reports only once
        const unsigned above = key == ~0U ? 0 : Reaching(key + 1);
#pragma unroll 1
        for (unsigned left = hasOwnPart && above != 0 ? above : Reaching(key); left != 0;
             left = hasOwnPart ? 0 : left & (left - 1)) {
            const int i = __ffs(static_cast<int>(left)) - 1;
            const unsigned tieKey =
                (above >> i & 1) != 0 ? ItemBound::kAbove : ItemBound::TieAt(IndexOfFirst(i, key));
            parts.Hint(PartOf(hasOwnPart ? thread_ : FirstVector(i), parts), tieKey);
        }
    }

    // Calls visit(candidates) for the vectors of the stripes that reach the bound. Only some lanes do.
    template <class Visit>
    __device__ void ForEachReaching(const Item& bound, Visit visit) const {
        // Past the bound's index, ties with it no longer count.
        const unsigned endOfTies = min(vectors_, bound.Index() / kWidth + 1);
        const unsigned above = bound.key == ~0U ? 0 : Reaching(bound.key + 1);
#pragma unroll 1
        for (unsigned left = Reaching(bound.key); left != 0; left &= left - 1) {
            const int i = __ffs(static_cast<int>(left)) - 1;
            ForEachIn(FirstVector(i), (above >> i & 1) != 0 ? vectors_ : endOfTies, bound.key, visit);
        }
    }

private:
    __device__ static unsigned Threads() { return Cluster::Size() * blockDim.x; }
    __device__ static unsigned Period() { return kCount * Threads(); }
    __device__ unsigned FirstVector(int i) const { return thread_ + i * Threads(); }

    // Each round of stripes starts at a hashed part, or a periodic row's winners could all fall in a few.
    __device__ static unsigned PartOf(unsigned stripe, const PartBound<>& parts) {
        return stripe + ((stripe & ~(parts.Parts() - 1)) * 0x9E3779B9U >> 22);
    }

    __device__ void TakeMaxima(bool isLargest) {
#pragma unroll
        for (unsigned& key : keys_) key = 0;
        const auto take = [&](unsigned first, bool isFull) {
            Vector<T> loaded[kCount] = {};
#pragma unroll
            for (int i = 0; i < kCount; ++i) {
                if (isFull || first + i * Threads() < vectors_)
                    loaded[i] = Vector<T>::LoadOnce(start_ + first + i * Threads());
            }
            __syncwarp();  // makes the compiler issue all the loads before it waits for the first
#pragma unroll
            for (int i = 0; i < kCount; ++i) {
                const unsigned key = BestKey(loaded[i], {isLargest});
                if (isFull || first + i * Threads() < vectors_) keys_[i] = max(keys_[i], key);
            }
        };
        unsigned first = thread_;
#pragma unroll 1
        for (; (first | (kWarpSize - 1)) + (kCount - 1) * Threads() < vectors_; first += Period())
            take(first, true);
        if (first - LaneId() < vectors_) take(first, false);
    }

    // A bit for each stripe whose maximum is `least` or more.
    __device__ unsigned Reaching(unsigned least) const {
        unsigned stripes = 0;
#pragma unroll
        for (int i = 0; i < kCount; ++i) stripes |= keys_[i] >= least ? 1U << i : 0;
        return stripes;
    }

    // The index at which the stripe's first vector with this maximum ends, or -1 for an empty stripe.
    __device__ unsigned IndexOfFirst(int i, unsigned key) const {
#pragma unroll 1
        for (unsigned vector = FirstVector(i); vector < vectors_; vector += Period()) {
            if (BestKey(Vector<T>::Load(start_ + vector), ranking_) == key)
                return firstIndex_ + (vector + 1) * kWidth - 1;
        }
        return ~0U;
    }

    template <class Visit>
    __device__ void ForEachIn(unsigned first, unsigned end, unsigned least, Visit visit) const {
        // A long stripe is searched with all loads in flight. The few vectors that count then come from L1.
#pragma unroll 1
        for (; first < end; first += kCount * Period()) {
            unsigned hits = 1;
            if (first + Period() < end) {
                Vector<T> loaded[kCount];
#pragma unroll
                for (int i = 0; i < kCount; ++i)
                    loaded[i] =
                        Vector<T>::Load(start_ + (first + i * Period() < end ? first + i * Period() : first));
                hits = 0;
#pragma unroll
                for (int i = 0; i < kCount; ++i)
                    hits |= BestKey(loaded[i], ranking_) >= least && first + i * Period() < end ? 1U << i : 0;
            }
#pragma unroll 1
            for (; hits != 0; hits &= hits - 1) {
                const unsigned vector = first + (__ffs(static_cast<int>(hits)) - 1) * Period();
                Candidates<unsigned, kWidth> candidates{{}, firstIndex_ + vector * kWidth};
                KeysOf(Vector<T>::Load(start_ + vector), ranking_, candidates.key);
                visit(candidates);
            }
        }
    }

    Ranking ranking_;
    unsigned thread_;  // among the cluster's threads
    const Vector<T>* start_;
    unsigned vectors_;
    unsigned firstIndex_;
    unsigned keys_[kCount];  // 0 for an empty stripe
};

// Lists the candidates that reach the bound. The count goes on past the capacity.
template <class Candidates>
__device__ void ListCandidates(const Candidates& candidates, const Item<unsigned>& bound,
                               const StripesPlan& plan) {
    const PassingCandidates wanted(candidates,
                                   [&](const Item<unsigned>& item) { return !bound.Beats(item); });
    if (wanted.count == 0) return;
    const unsigned slot = Reserve(plan.counts.Data(), wanted.count);
    if (slot + wanted.count <= plan.block.capacity)
        wanted.Store(candidates, plan.block.firstBuffer.Data<Item<unsigned>>() + slot);
}

// The first block copies every block's list into its second buffer, if they fit. A barrier must follow.
__device__ void GatherLists(const StripesPlan& plan) {
#pragma unroll 1
    for (unsigned rank = UniformWarpId(); rank < Cluster::Size(); rank += blockDim.x / kWarpSize) {
        const auto* const list = Cluster::At(plan.block.firstBuffer.Data<Item<unsigned>>(), rank);
        const unsigned count = *Cluster::At(plan.counts.Data(), rank);
        Item<unsigned> item = list[LaneId()];  // loaded before the count arrives, so that the waits overlap
        const unsigned first =
            __shfl_sync(kFullWarp, LaneId() == 0 ? Reserve(plan.counts.Data() + 1, count) : 0, 0);
        if (first + count > plan.block.capacity) continue;
#pragma unroll 1
        for (unsigned i = LaneId(); i < count; i += kWarpSize) {
            plan.block.secondBuffer.Data<Item<unsigned>>()[first + i] = item;
            if (i + kWarpSize < count) item = list[i + kWarpSize];
        }
    }
}

template <class T>
__global__ void __launch_bounds__(StripesPlan::kMostThreads, 2)
    StripesKernel(const __grid_constant__ Batch batch, const __grid_constant__ StripesPlan plan) {
    RowSelection<T> selection(batch, plan.block, Cluster::Id());
    const RowAccess<T> access(batch, Cluster::Id());
    const ItemBound parts(plan.quorum, plan.parts.Data<unsigned>());
    Row<T> row = access.WholeInput();
    Stripes<T> stripes(row, batch.ranking);
    parts.Clear();
    if (threadIdx.x < 2) plan.counts.Data()[threadIdx.x] = 0;
    __syncthreads();
    PrefetchArgument(batch);
    PrefetchArgument(plan);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (batch.problem.lengths.IsPresent()) {
        row = access.Input();
        stripes.SetRow(row);
    }

    stripes.TakeMaxima();
    stripes.ReportMaxima(parts.keys);
    const ItemOf<T> bound = parts.Find([&](unsigned key) { stripes.ReportTies(parts.ties, key); });
    stripes.ForEachReaching(bound, [&](const auto& candidates) { ListCandidates(candidates, bound, plan); });
    // The row's unaligned ends go to the last threads, which are the least likely to be busy.
    if (Cluster::Rank() == Cluster::Size() - 1)
        ListCandidates(EndCandidate(row, batch.ranking, blockDim.x - 1 - threadIdx.x), bound, plan);

    Cluster::Sync();
    const bool isGathered = Cluster::Size() > 1;
    if (isGathered && Cluster::Rank() == 0) {
        GatherLists(plan);
        __syncthreads();
    }
    // The other blocks must not exit until the first has read their lists.
    Cluster::Arrive();
    if (Cluster::Rank() != 0) return Cluster::Wait();

    const unsigned k = ResultCount(batch, row);
    const unsigned count = plan.counts.Data()[isGathered ? 1 : 0];
    if (__builtin_expect(count <= plan.block.capacity, true)) {
        selection.UseCandidates(
            (isGathered ? plan.block.secondBuffer : plan.block.firstBuffer).Data<ItemOf<T>>(), count, bound,
            row.length);
    } else {
        selection.template Descend<false>(row, k);
    }
    selection.WriteResults(k, row.length);
}

}  // namespace

void LaunchBatch(const Batch& batch, const StripesPlan& plan, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<StripesKernel<T>>("TopK: stripe maxima",
                                 {batch.rows, plan.block.threads, plan.sharedBytes, plan.block.clusterSize},
                                 stream, batch, plan);
    });
}

}  // namespace kbest::topk
