// Completes the sieve's plan: the size of its sample, and of the lists for the items that reach the bound.
#include <algorithm>
#include <cmath>

#include "topk/cuda/shapes.h"

namespace kbest::topk {
namespace {

using select::CeilDiv;
using std::int64_t;

// Keeps the kernel's vector numbers within 32 bits.
constexpr double kWidestSpacing = 16384;

// A list this short takes little shared memory, so every block gets room for all the candidates up to it.
constexpr int64_t kSmallList = 4096;

// Sets the plan's sample, and returns the most items that should reach its bound, or 0 if the row is too
// short for it. In a sorted or tied row, all the items of a sampled vector reach the bound together.
int64_t PlanGuess(const Problem& problem, const SieveShape& shape, SievePlan& plan) {
    const Guess& guess = kGuesses[shape.guess];
    const auto k = static_cast<double>(problem.K());
    const auto n = static_cast<double>(problem.N());
    const double width = VectorWidth(problem);
    if (2 * k > n) return 0;
    // A part that holds several winners counts once, hence the logarithm.
    const double exact =
        -std::log1p(-k / n) * n / (shape.samplesWholeVectors ? 1 : width) / guess.sampledWinners;
    const double spacing = std::ceil(exact);
    if (spacing > kWidestSpacing || n / width / spacing < 64 << guess.quorum.setShift) return 0;
    plan.quorum = guess.quorum;
    plan.spacing = static_cast<unsigned>(spacing);
    plan.samplesWholeVectors = shape.samplesWholeVectors;

    // The best samples of a random row often share a part. Those of a sorted or tied row are neighbours, and
    // with a part each they would meet the quorum at too high a key. So some neighbours get the same part.
    const double quorumParts = ((guess.quorum.quota - 1) << guess.quorum.setShift) + guess.quorum.sets;
    const double distinct = std::min(std::max(quorumParts - 2, 1.0) / (k / spacing / width + 2), 1.0);
    plan.samePartRate = static_cast<unsigned>((1 - distinct) * 0x1p32);
    const double ifSorted = (quorumParts / distinct + 2) * spacing * width;
    return static_cast<int64_t>(std::max(guess.mostKept * k * spacing / exact, ifSorted));
}

void PlanLists(const Problem& problem, int64_t reaching, SievePlan& plan) {
    const int64_t k = problem.K();
    const int64_t blocks = plan.clusterSize;
    // The launch may get a smaller cluster than planned. For a small k, one block can hold all the results.
    plan.leastSlices = static_cast<unsigned>(k <= kSmallList / 2 ? 1 : blocks);
    plan.sliceSlack = static_cast<unsigned>(64 + k / blocks / 16);
    const int64_t slice = CeilDiv<int64_t>(k, plan.leastSlices) + plan.sliceSlack;
    // In a sorted row the winners come in whole tiles.
    const int64_t tile = int64_t{kWarp} * SievePlan::kLoads * VectorWidth(problem);
    const int64_t share =
        std::max(std::min(reaching, kSmallList), reaching / blocks + (blocks > 1 ? tile : 0));
    // A single block ranks its whole list at once, with the slice's buffer as its spare.
    const unsigned forList =
        plan.leastSlices > 1
            ? 0
            : select::BinRankerRoom(static_cast<unsigned>(std::max(share, 2 * slice + select::kFewItems)),
                                    static_cast<unsigned>(k), plan.threads);
    plan.sliceCapacity = std::max(static_cast<unsigned>(slice), forList);
    plan.capacity = static_cast<unsigned>(std::max<int64_t>(share, plan.sliceCapacity));
}

}  // namespace

std::optional<CudaPlan> PlanFor(const Problem& problem, const SieveShape& shape, const DeviceLimits& limits) {
    if (!IsContiguousFloats(problem) || shape.clusterSize > limits.maxClusterSize) return std::nullopt;
    SievePlan plan;
    plan.threads = shape.threads;
    plan.clusterSize = shape.clusterSize;
    plan.prefetchedTiles = shape.prefetchedTiles;
    const int64_t reaching = PlanGuess(problem, shape, plan);
    if (reaching == 0 || reaching > std::int64_t{1} << 24) return std::nullopt;
    PlanLists(problem, reaching, plan);

    const int unitSize = UnitSize(problem.input.type);
    SharedLayout shared;
    plan.selector = select::SelectorLayout::AddTo(shared, unitSize, shape.threads);
    plan.parts = shared.AddBytes(2 * sizeof(unsigned) * select::PartBoundSize(plan.quorum));
    plan.counters = shared.AddBytes(SievePlan::kCounterBytes);
    plan.addresses = shared.AddBytes(kAddressesBytes);
    plan.list = shared.AddBytes(std::size_t{plan.capacity} * select::ItemBytes(unitSize));
    plan.slice = shared.AddBytes(std::size_t{plan.sliceCapacity} * select::ItemBytes(unitSize));
    plan.sharedBytes = shared.Bytes();
    if (plan.sharedBytes > limits.sharedBytesPerBlock) return std::nullopt;
    return CudaPlan{TopKAlgorithm::Radix, "", BatchRows(problem, shape.clusterSize), 0, plan};
}

}  // namespace kbest::topk
