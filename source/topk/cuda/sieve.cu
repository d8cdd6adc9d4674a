// The kernel in which a cluster reads a row just once: guess a bound, keep the items that reach it, and let
// every block rank a share of those.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_selector.cuh"
#include "select/cuda/cluster_list.cuh"
#include "select/cuda/part_bound.cuh"
#include "topk/cuda/row_access.cuh"
#include "topk/cuda/sieve_tile.cuh"

namespace kbest::topk {
namespace {

using namespace select;

// Other blocks read the first two.
struct SieveCounters {
    unsigned listed;
    unsigned bestKey;
    unsigned sliced;
    unsigned nextTile;
    unsigned bestKeyOfAll;
    unsigned lengths[kWarpSize];
};
static_assert(sizeof(SieveCounters) <= SievePlan::kCounterBytes);

template <class T>
class Sieve {
public:
    using Item = ItemOf<T>;
    using Selector = BlockSelector<unsigned>;
    using Tile = SieveTile<T>;

    __device__ Sieve(const Batch& batch, const SievePlan& plan) : batch_(batch), plan_(plan) {}

    // All of this overlaps the kernel before.
    __device__ void Prepare() const {
        MakeSelector().Clear();
        MakeBound().Clear();
        const OutputPlaces<T> places = RowAccess<T>(batch_, Cluster::Id()).Output().places;
        if (threadIdx.x == 0) {
            *plan_.places.Data<OutputPlaces<T>>() = places;
            Counters().listed = Counters().bestKey = Counters().sliced = 0;
            Counters().nextTile = Warps();
        }
        __syncthreads();
    }

    // From one vector at a random place in every `spacing`. Finish checks that it was not too high.
    __device__ Item GuessBound(const Row<T>& row) const {
        const ItemBound bound = MakeBound();
        ForEachSample(row, true, [&](unsigned number, unsigned key, unsigned /*index*/) {
            bound.keys.Hint(number, key);
        });
        return bound.Find([&](unsigned found) {
            ForEachSample(row, false, [&](unsigned number, unsigned key, unsigned index) {
                if (key >= found) bound.ties.Hint(number, key > found ? bound.kAbove : bound.TieAt(index));
            });
        });
    }

    // Lists the block's items that reach the bound.
    __device__ void Sift(const Row<T>& row, const Item& bound) const {
        unsigned bestKey = 0;
        const auto list = [&](const auto& candidates) {
            List().Add(candidates, [&](const Item& item) { return !bound.Beats(item); });
#pragma unroll
            for (const unsigned key : candidates.key)
                bestKey = candidates.IsReal() ? max(bestKey, key) : bestKey;
        };
        const unsigned warp = UniformWarpId();
        if (warp == 0 && Cluster::Rank() == 0 && row.EndItems() > 0) {
            list(EndCandidate(row, batch_.ranking, LaneId()));
        }
        // A warp takes the next tile when it is ready, or the slowest would finish alone.
#pragma unroll 1
        for (unsigned number = warp;;) {
            const unsigned first = Tile::FirstOf(number);
            if (first >= row.WholeVectors()) break;
            const Tile tile(row.Address(row.FirstWhole()), row.WholeVectors(), first);
            number = __shfl_sync(kFullWarp, LaneId() == 0 ? Reserve(&Counters().nextTile, 1) : 0, 0);
            // Past the bound's index, ties with it no longer count.
            const bool isPastTies = first * row.kWidth > bound.Index() && bound.key != ~0U;
            tile.ForEachReaching(bound.key + (isPastTies ? 1 : 0), batch_.ranking, row.HeadItems(), list);
        }
        bestKey = WarpReduce(bestKey, MaxOp{});
        if (LaneId() == 0) atomicMax(&Counters().bestKey, bestKey);
    }

    // Writes the row's results. No block leaves while another may read its list.
    __device__ void Finish(const Row<T>& row, unsigned k, const Item& bound) const {
        Cluster::Sync();
        if (threadIdx.x == blockDim.x - 1 && Cluster::Size() > 1)
            Counters().bestKeyOfAll = Cluster::Fold<unsigned>(&Counters().bestKey, MaxOp{});
        const ClusterList<Item> lists(List().items, &Counters().listed, Counters().lengths);
        const unsigned total = lists.Total();
        const bool isWhole = total >= k && lists.Longest() <= plan_.capacity;
        RankSlices(lists, isWhole && Slices() == Cluster::Size(), row, k, bound);
        if (Cluster::Rank() == 0) Output().WriteAll(nullptr, 0, k, static_cast<unsigned>(batch_.problem.K()));
    }

private:
    __device__ static unsigned Warps() { return blockDim.x / kWarpSize; }
    __device__ SieveCounters& Counters() const { return *plan_.counters.Data<SieveCounters>(); }
    __device__ ItemList<unsigned> List() const {
        return {plan_.list.Data<Item>(), &Counters().listed, plan_.capacity};
    }
    __device__ ItemList<unsigned> Slice() const {
        return {plan_.slice.Data<Item>(), &Counters().sliced, plan_.sliceCapacity};
    }
    __device__ RowOutput<T> Output() const { return {batch_, *plan_.places.Data<OutputPlaces<T>>()}; }
    __device__ Selector MakeSelector() const {
        return {plan_.state.Data<typename Selector::State>(), plan_.histogram.Data()};
    }
    __device__ ItemBound MakeBound() const { return {plan_.quorum, plan_.parts.Data<unsigned>()}; }
    // A cluster may be smaller than planned. A block then takes several slices, if one would be too long.
    __device__ unsigned Slices() const { return max(Cluster::Size(), plan_.leastSlices); }

    // Calls visit(number, key, lastIndex) for the thread's samples. The first tiles can follow the samples
    // into L2, which keeps memory busy while the bound is found.
    template <class Visit>
    __device__ void ForEachSample(const Row<T>& row, bool prefetches, Visit visit) const {
        constexpr int kLoads = 4;
        const Vector<T>* const start = row.Address(row.FirstWhole());
        const unsigned threads = Cluster::Size() * blockDim.x;
        unsigned first = Cluster::Rank() * blockDim.x + threadIdx.x;
#pragma unroll 1
        do {
            unsigned vectors[kLoads];
            Vector<T> loaded[kLoads] = {};
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned sample = first + i * threads;
                const unsigned mixed = sample * 0x9E3779B9U;
                vectors[i] =
                    sample * plan_.spacing + __umulhi((mixed ^ mixed >> 15) * 0x85EBCA6BU, plan_.spacing);
                if (vectors[i] < row.WholeVectors()) loaded[i] = Vector<T>::Load(start + vectors[i]);
            }
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                if (vectors[i] >= row.WholeVectors()) break;
                const unsigned key = plan_.samplesWholeVectors ? BestKey(loaded[i], batch_.ranking)
                                                               : KeyOf<T>(loaded[i][0], batch_.ranking);
                visit(plan_.HintNumber(first + i * threads), key,
                      row.HeadItems() + (vectors[i] + 1) * row.kWidth - 1);
            }
            first += kLoads * threads;
        } while (first * plan_.spacing < row.WholeVectors());
#pragma unroll 1
        for (unsigned round = 0; prefetches && round < plan_.tilesAhead; ++round)
            Tile::Prefetch(start, row.WholeVectors(), Tile::FirstOf(round * Warps() + WarpId()));
    }

    // Some neighbouring ranks of the row, from `first` on.
    struct Sliced {
        Window<unsigned> window;
        unsigned first;
        unsigned count;
    };

    // Each block takes the items of about k / Slices() neighbouring ranks, and orders them alone. Without
    // lists it takes them from the row, which always works, but reads that several times.
    __device__ void RankSlices(const ClusterList<Item>& lists, bool hasLists, const Row<T>& row, unsigned k,
                               const Item& bound) const {
        bool needsNoCut = hasLists && Cluster::Size() == 1;  // unless its bins turn out crowded
#pragma unroll 1
        for (unsigned slice = Cluster::Rank();;) {
            const unsigned bestKey = Cluster::Size() > 1 ? Counters().bestKeyOfAll : Counters().bestKey;
            Sliced sliced{{bestKey, bound.key, 0, min(bound.Index(), row.length - 1)}, 0, lists.Total()};
            if (!hasLists) {
                const auto all = Window<unsigned>::Over(kGreatestKey<T>, 0, row.length);
                sliced = TakeSlice(RowSource<T>::Whole(row, batch_.ranking), slice, k, all, row.length);
            } else if (!needsNoCut) {
                sliced = TakeSlice(lists, slice, k, sliced.window, row.length);
            }
            // From here on, the list is the block's own to overwrite.
            if (slice == Cluster::Rank()) {
                Cluster::Arrive();
                Cluster::Wait();
            }
            if (Order(sliced, needsNoCut ? List() : Slice(), needsNoCut ? Slice() : List(), k, row.length))
                slice += Cluster::Size();
            if (slice >= Slices()) return;

            needsNoCut = false;
            __syncthreads();
            MakeSelector().Clear();
            if (threadIdx.x == 0) Counters().sliced = 0;
            __syncthreads();
        }
    }

    // Two blocks find the same cut between their slices, since they narrow the same window to the same rank.
    template <class Source>
    __device__ Sliced TakeSlice(const Source& source, unsigned slice, unsigned k, const Window<unsigned>& all,
                                unsigned length) const {
        if (k == 0) return {all, 0, 0};
        const Selector selector = MakeSelector();
        const auto rankOf = [&](unsigned cut) { return CeilDiv(cut * k, Slices()); };
        const auto tighten = [&](Window<unsigned> cut, unsigned rank) {
            while (cut.admitted > rank + plan_.sliceSlack) {
                selector.Count(source, cut);
                cut = selector.Narrow(cut, rank, length);
            }
            return cut;
        };
        selector.Count(source, all);
        Window<unsigned> upper{};
        if (slice > 0) upper = selector.Narrow<true>(all, rankOf(slice), length);
        const Window<unsigned> lower =
            tighten(selector.Narrow(all, rankOf(slice + 1), length), rankOf(slice + 1));
        if (slice > 0) upper = tighten(upper, rankOf(slice));

        source.ForEach([&](const auto& candidates) {
            Slice().Add(candidates, [&](const Item& item) {
                return !lower.WorstAdmitted().Beats(item) &&
                       (slice == 0 || upper.WorstAdmitted().Beats(item));
            });
        });
        __syncthreads();
        return {{slice > 0 ? upper.worstKey : all.bestKey, lower.worstKey, 0, lower.lastIndex},
                upper.admitted,
                lower.admitted - upper.admitted};
    }

    __device__ bool Order(const Sliced& sliced, const ItemList<unsigned>& list,
                          const ItemList<unsigned>& spare, unsigned k, unsigned length) const {
        if (sliced.first >= k || sliced.count == 0) return true;
        const RowOutput<T> output = Output();
        return MakeSelector().Order(
            {list.items, sliced.count, spare.items, spare.capacity >= sliced.count},
            min(sliced.count, k - sliced.first), batch_.problem.sorted, [&] { return sliced.window; }, length,
            [&](unsigned rank, const Item& item) { output.Write(sliced.first + rank, item); });
    }

    const Batch& batch_;
    const SievePlan& plan_;
};

template <class T>
__global__ void __launch_bounds__(1024)
    SieveKernel(const __grid_constant__ Batch batch, const __grid_constant__ SievePlan plan) {
    const Sieve<T> sieve(batch, plan);
    const RowAccess<T> access(batch, Cluster::Id());
    sieve.Prepare();
    AwaitEarlierKernels();
    AdmitNextKernel();
    const Row<T> row = access.Input();
    const ItemOf<T> bound = sieve.GuessBound(row);
    sieve.Sift(row, bound);
    sieve.Finish(row, Winners(batch, row), bound);
}

}  // namespace

void LaunchSieve(const Batch& batch, const SievePlan& plan, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<SieveKernel<T>>("TopK: sieve", {batch.rows, plan.threads, plan.sharedBytes, plan.clusterSize},
                               stream, batch, plan);
    });
}

}  // namespace kbest::topk
