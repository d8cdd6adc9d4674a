// The launch shapes of the stripes kernel and of the sieve. tuning.h says where the figures come from.
#include <algorithm>
#include <iterator>
#include <limits>

#include "topk/cuda/tuning.h"

namespace kbest::topk {
namespace {

using math::CeilPowerOfTwo;
using math::FloorLog2;
using math::FloorPowerOfTwo;
using std::int64_t;

// Each of the sieve's blocks goes through all the candidates, so above this k the grid radix select wins (64
// x 131,072, k = 32,768: 127 against 155).
constexpr int64_t kMaxSieveK = 24576;

int64_t Vectors(const Problem& problem) { return problem.N() / VectorWidth(problem); }

// The microseconds that a few clusters lose to a kernel that reads with the whole card. A multiprocessor
// takes in about a fiftieth of what memory can deliver.
double ReadingPenalty(const Problem& problem, int64_t blocks) {
    constexpr double kBytesPerMicrosecond = 3e6;
    const double share = std::min(static_cast<double>(Rows(problem) * blocks) / 50, 1.0);
    return InputBytes(problem) / kBytesPerMicrosecond * (1 / share - 1);
}

// Stripes are scattered, so reading many again pays only while they are cached and the rows are few (32 x
// 151,936, k = 50: 13.1 against 14.7; 128 x 128,256: 30.0 against 28.3).
bool SuitsStripes(const Problem& problem) {
    if (problem.K() <= 16) return Rows(problem) <= 2048 && Vectors(problem) >= 128;
    return problem.K() <= 256 && Rows(problem) * problem.K() <= 2048 && Vectors(problem) >= 4000;
}

// A lone block takes up to 4,096 vectors, and a cluster's threads take 8 each where they can.
StripesShape StripesShapeFor(const Problem& problem, const DeviceLimits& limits) {
    const int64_t rows = Rows(problem);
    const int64_t vectors = Vectors(problem);
    const int setShift = FloorLog2(CeilPowerOfTwo(math::CeilDiv<int64_t>(problem.K(), 16)));
    const int64_t wanted =
        std::max({CeilPowerOfTwo(vectors / 8), std::min<int64_t>(CeilPowerOfTwo(vectors / 4), 256),
                  int64_t{64} << setShift});
    int64_t blocks =
        vectors <= 2048 ? 1 : std::min(BlocksToFill(problem, limits), std::max<int64_t>(wanted / 256, 2));
    // Clusters of 16 are slow to schedule beside others, and a cluster's traffic grows with its size squared.
    if (blocks == 16 && (rows > 4 || (setShift > 0 && wanted <= 4096))) blocks = 8;
    // Clusters that cover the card need room beside them for the next launch (16 x 500,000, k = 8: 15.5 with
    // 256 threads, 17.6 with 512).
    int64_t most =
        blocks >= 4 && 2 * rows * blocks > limits.multiprocessors ? 256 : StripesPlan::kMostThreads;
    most = std::clamp(
        std::max(FloorPowerOfTwo(limits.multiprocessors * most / rows), CeilPowerOfTwo(vectors / 32)),
        int64_t{64}, most);
    // A single thread reads a stripe again, so stripes must stay short.
    while (vectors > 128 * most * blocks && 2 * blocks <= std::min(limits.maxClusterSize, 8)) blocks *= 2;
    return {static_cast<int>(std::clamp<int64_t>(wanted / blocks, 64, most)), static_cast<int>(blocks),
            setShift};
}

// The plan with the cheapest of kGuesses, if any fits. A sampled vector costs about as much as a surplus
// candidate, or as three if it has left L2 by the time that the row is read.
std::optional<CudaPlan> SieveWithBestGuess(const Problem& problem, SieveShape shape,
                                           const DeviceLimits& limits) {
    const double eachSample = InputBytes(problem) > 4 * kCachedBytes && Vectors(problem) > 1 << 16 ? 3 : 1;
    std::optional<CudaPlan> best;
    double leastCost = std::numeric_limits<double>::infinity();
    for (shape.guess = 0; shape.guess < std::ssize(kGuesses); ++shape.guess) {
        for (const bool wholeVectors : {true, false}) {
            shape.samplesWholeVectors = wholeVectors;
            const std::optional<CudaPlan> plan = PlanFor(problem, shape, limits);
            if (!plan) continue;
            const auto& sieve = std::get<SievePlan>(plan->kernel);
            const bool crowdsOthersOut =
                Rows(problem) > limits.multiprocessors && 2 * sieve.sharedBytes > limits.sharedBytesPerBlock;
            const double samples = static_cast<double>(Vectors(problem)) / sieve.spacing / shape.clusterSize;
            const double cost =
                (eachSample * samples + kGuesses[shape.guess].medianKept * static_cast<double>(problem.K())) *
                (crowdsOthersOut ? 1.3 : 1);
            if (cost >= leastCost) continue;
            best = plan;
            leastCost = cost;
        }
    }
    return best;
}

// The block radix select is quicker for large inputs of 16-bit items (100 x 2^20 bfloat16, k = 1,024: 94
// against 103), and for very many rows unless its groups would be tiny (1,024 x 65,536, k = 2,048: 177
// against 166).
bool SuitsSieve(const Problem& problem, const DeviceLimits& limits) {
    if (problem.K() > kMaxSieveK) return false;
    if (problem.K() > MaxBlockRadixK(problem.input.type, limits)) return true;
    if (problem.K() < 512 || problem.N() * problem.K() < (Rows(problem) <= 8 ? 1 << 24 : 1 << 27))
        return false;
    if (UnitSize(problem.input.type) == 2) return InputBytes(problem) <= kCachedBytes / 2;
    return Rows(problem) <= 4 * std::int64_t{limits.multiprocessors} ||
           (problem.K() >= 2048 && problem.K() <= 4096 && problem.N() >= 16 * problem.K());
}

// Whether the read that the sieve saves is worth its work on the candidates, which every block repeats.
bool SievePays(const Problem& problem, int64_t blocks, const DeviceLimits& limits) {
    const int64_t k = problem.K();
    // With no order to find, a histogram is all that a short row needs (202 x 39,525 float16, k = 8,842: 43
    // against 103).
    if (!problem.sorted && Vectors(problem) < 12288 * blocks && k >= std::min<int64_t>(768 * blocks, 8192))
        return false;
    // A vector of 16-bit items has twice as many to list, for the same read (34 x 224,080, k = 1,098: 23
    // against 34).
    if (UnitSize(problem.input.type) == 2 && k < 2048 && blocks < 8) return false;
    // Much of the row is kept anyway, and lone blocks would all run at once (125 x 42,058, k = 8,740: 43
    // against 57).
    return problem.N() >= 6 * k || Rows(problem) * blocks <= limits.multiprocessors ||
           k > MaxBlockRadixK(problem.input.type, limits);
}

}  // namespace

int64_t BlocksToFill(const Problem& problem, const DeviceLimits& limits) {
    return std::min<int64_t>(FloorPowerOfTwo(limits.multiprocessors / Rows(problem)), limits.maxClusterSize);
}

std::optional<CudaPlan> TunedStripes(const Problem& problem, const DeviceLimits& limits) {
    if (!IsContiguousFloats(problem) || !SuitsStripes(problem)) return std::nullopt;
    const StripesShape shape = StripesShapeFor(problem, limits);
    // Many long-running blocks finish unevenly, whereas a pyramid kernel keeps the card full (32 x 1,281,030,
    // k = 10: 64 against 61).
    const int64_t mostEach =
        2 * Rows(problem) * shape.clusterSize > 3 * int64_t{limits.multiprocessors} ? 64 : 256;
    const bool isTooLong = Vectors(problem) > mostEach * shape.threads * shape.clusterSize;
    if (isTooLong || ReadingPenalty(problem, shape.clusterSize) > 3) return std::nullopt;
    return PlanFor(problem, shape, limits);
}

std::optional<CudaPlan> TunedSieve(const Problem& problem, const DeviceLimits& limits) {
    if (!IsContiguousFloats(problem) || !SuitsSieve(problem, limits)) return std::nullopt;
    int64_t blocks = std::min(BlocksToFill(problem, limits), CeilPowerOfTwo(Vectors(problem) / 1024));
    // Large clusters are slow to schedule once they cover half the card. Every block goes through all the
    // candidates, so two blocks gain little on a short row.
    if (blocks >= 4 && 2 * Rows(problem) * blocks > limits.multiprocessors) blocks /= 2;
    if (blocks == 2 && Vectors(problem) <= 8192) blocks = 1;
    if (ReadingPenalty(problem, blocks) > 5 + static_cast<double>(problem.K()) / 500) return std::nullopt;
    // For long rows and a large k, one block's list would leave too little L1 for the loads (100 x 2^20, k =
    // 4,096: 178 with two blocks, 208 with one).
    if (blocks == 1 && problem.K() >= 4096 && Vectors(problem) >= 1 << 17)
        blocks = std::min(2, limits.maxClusterSize);
    for (; blocks <= limits.maxClusterSize; blocks *= 2) {
        const bool isLarge = problem.K() / blocks >= 2048 ||
                             (Vectors(problem) / blocks > 16384 && Rows(problem) <= limits.multiprocessors);
        const SieveShape shape{
            .threads = isLarge ? 1024 : 512, .clusterSize = static_cast<int>(blocks), .prefetchedTiles = 1};
        if (const auto plan = SieveWithBestGuess(problem, shape, limits))
            return SievePays(problem, blocks, limits) ? plan : std::nullopt;
        // A larger cluster would repeat too much work to beat the other kernels.
        if (blocks >= 4 || problem.K() <= MaxBlockRadixK(problem.input.type, limits) / 2) break;
    }
    return std::nullopt;
}

}  // namespace kbest::topk
