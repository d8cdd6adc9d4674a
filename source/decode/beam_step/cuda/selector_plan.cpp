// Chooses the threads, the cluster size and the shared memory of the selection kernel.
#include <algorithm>
#include <bit>

#include "decode/beam_step/cuda/kernels.h"

namespace kbest::beam {
namespace {

using math::CeilDiv;
using std::int64_t;

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;

// Past these, TopK is quicker than a bound from 1,024 parts and than scoring beams in one cluster.
constexpr int kMostSelected = 640;
constexpr int kMostBeams = 1024;

// A thread for each chunk and a warp for each half chunk, as long as all sentences still run at once.
void PlanThreads(const Problem& problem, int64_t clusters, const DeviceLimits& limits, SelectorPlan& plan) {
    const int64_t chunks = problem.beams * CeilDiv<int64_t>(problem.vocabulary, kChunkWords);
    // A lone block ranks its chunks, and a cluster takes all that reach the bound.
    const int64_t halves =
        2 * std::min<int64_t>(problem.k > kWarp ? problem.k + problem.k / 4 : problem.k, chunks);
    const int64_t wanted =
        std::max({halves, CeilDiv<int64_t>(chunks, kWarp), int64_t{std::min(problem.beams, kWarp)}}) * kWarp;
    // A cluster's barriers cost about as much as a second round of one block over its items.
    while (problem.queries == nullptr && wanted > 2 * kMostThreads &&
           wanted > int64_t{plan.clusterSize} * kMostThreads / 2 &&
           2 * plan.clusterSize <= limits.maxClusterSize &&
           2 * clusters * plan.clusterSize <= limits.multiprocessors)
        plan.clusterSize *= 2;
    const int64_t rounds = CeilDiv<int64_t>(clusters, limits.multiprocessors);
    const int64_t most = kMostThreads / (rounds <= 2 ? rounds : 4);
    const int64_t warps = CeilDiv<int64_t>(wanted / kWarp, plan.clusterSize);
    plan.threads = static_cast<int>(
        problem.queries != nullptr ? most : std::clamp<int64_t>(warps * kWarp, 4 * kWarp, most));
}

}  // namespace

std::optional<SelectorPlan> PlanSelector(const Problem& problem, const DeviceLimits& limits) {
    if (problem.k > kMostSelected || problem.beams > kMostBeams) return std::nullopt;
    SelectorPlan plan;
    PlanThreads(problem, problem.sentences * (problem.queries != nullptr ? 2 : 1), limits, plan);
    const auto k = static_cast<unsigned>(problem.k);
    plan.quorum = select::Quorum::Proving(k, std::min<unsigned>(std::bit_width((k - 1) / 14), 5));
    // A list that overflows is then long enough to give a much better bound, and still quick to rank.
    plan.capacity = 3 * k + 104;

    SharedLayout shared;
    plan.state = shared.AddBytes(SelectorPlan::kStateBytes);
    plan.parts = shared.AddBytes(4 * sizeof(unsigned) * select::PartBoundSize(plan.quorum));
    plan.lists = shared.AddBytes(SelectorPlan::kEntryBytes * plan.capacity * 3);
    plan.scorers = shared.AddBytes(SelectorPlan::kEntryBytes * problem.beams);
    plan.sharedBytes = shared.Bytes();
    constexpr std::size_t kStaticBytes = 5 << 10;  // the kernel's own arrays
    if (plan.sharedBytes + kStaticBytes > limits.sharedBytesPerBlock) return std::nullopt;
    return plan;
}

}  // namespace kbest::beam
