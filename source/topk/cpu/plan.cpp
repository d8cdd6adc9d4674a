// The CPU planner: it chooses a family, and how threads divide the rows. docs/algorithms.md has an outline.
#include <algorithm>
#include <cstdlib>

#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/layout.h"
#include "topk/cpu/selector/selector.h"

namespace kbest::topk {
namespace {

using select::cpu::kLaneRows;

constexpr std::int64_t kKiB = 1024;
// Waking a thread takes a few microseconds, about as long as reading this much.
constexpr std::int64_t kMinThreadBytes = 256 * kKiB;
// What a row and each of its winners cost beyond the read, as the bytes read in that time.
constexpr std::int64_t kRowCostBytes = 512;
constexpr std::int64_t kWinnerCostBytes = 256;
// A piece costs a selection of k and a share of the merge, whatever its length.
constexpr std::int64_t kMinPieceItemsPerWinner = 16;
constexpr std::int64_t kMinCapacity = 2048;
constexpr std::int64_t kMinSortBatch = 32768;
constexpr std::int64_t kMinGroups = 4096;
// Two cache lines of each item's neighbours, and about half of an L2 cache in all.
constexpr std::int64_t kTileWidthBytes = 128;
constexpr std::int64_t kTileBytes = 256 * kKiB;
constexpr std::int64_t kMaxTileListBytes = 2048 * kKiB;
constexpr std::int64_t kMaxLaneRowVectors = 20;
constexpr std::int64_t kMaxLaneK = 128;
constexpr std::int64_t kMinLaneRows = 8;
constexpr std::int64_t kBusyLaneRows = 32;
// Up to this k, scratch stays within an eighth of the input's bytes and kScratchAllowance.
constexpr std::int64_t kMaxFrugalK = 2048;
constexpr std::int64_t kScratchAllowance = 4096 * kKiB;

// Sizes are doubles where a zero stride lets them pass 2^63.
double Rows(const Problem& problem) {
    return static_cast<double>(problem.input.outer) * static_cast<double>(problem.input.inner);
}

std::int64_t Tiles(const Table& input, std::int64_t tileRows) {
    return input.outer * CeilDiv(input.inner, tileRows);
}

// A row in a lane costs more for each item than a list does, but nothing for being a row. On Zen 5 the two
// meet at about 20 vectors, with AVX2 and AVX-512 and for any k. A strided row would also have to be copied.
// With fewer rows along `inner` than keep the vectors busy, they meet sooner.
bool SuitsLanes(const Problem& problem, int threads, std::int64_t vectorBytes) {
    const Table& input = problem.input;
    if (problem.lengths.IsPresent() || input.inner < kMinLaneRows) return false;
    // Lists would give work to many more threads.
    if (Tiles(input, kLaneRows) < threads / 2) return false;
    // Items of one byte take the same words, and so the same time, as those of two.
    const int itemSize = std::max(2, UnitSize(input.type));
    const std::int64_t mostBytes = (input.strides.along == 1 ? 1 : 2) * kMaxLaneRowVectors * vectorBytes *
                                   std::min(input.inner, kBusyLaneRows) / kBusyLaneRows;
    // Lanes always sort their winners. Items of 8 bytes are inserted one by one, which takes n * k steps.
    std::int64_t mostK = problem.sorted ? kMaxLaneK : 2 * vectorBytes / itemSize;
    if (itemSize == 8) mostK = std::min(mostK, mostBytes / problem.N());
    return problem.N() * itemSize <= mostBytes && problem.K() <= mostK;
}

// Tiles run along the axis where rows lie closest together, unless it has fewer than `enough`.
bool TilesRunAlongOuter(const Table& input, std::int64_t enough) {
    const bool outerIsNearer = std::abs(input.strides.outer) < std::abs(input.strides.inner);
    return input.inner < enough || (input.outer >= enough && outerIsNearer);
}

int UsefulThreads(const Problem& problem, int maxThreads) {
    const std::int64_t rowCost =
        problem.N() * UnitSize(problem.input.type) + kRowCostBytes + problem.K() * kWinnerCostBytes;
    const double useful = Rows(problem) * static_cast<double>(rowCost) / kMinThreadBytes;
    return static_cast<int>(std::clamp<double>(useful, 1, std::max(1, maxThreads)));
}

std::int64_t ListCapacity(TopKAlgorithm family, std::int64_t k) {
    return family == TopKAlgorithm::Sort ? std::max(kMinSortBatch, 2 * k) : std::max(kMinCapacity, 4 * k);
}

std::int64_t TileRows(const Problem& problem, TopKAlgorithm family, int threads) {
    if (problem.input.strides.along == 1) return 1;
    const std::int64_t listBytes =
        2 * KeySize(problem.input.type) * std::min(problem.N(), ListCapacity(family, problem.K()));
    std::int64_t rows = std::min(kMaxTileRows, kTileWidthBytes / UnitSize(problem.input.type));
    while (rows > 1 && rows * listBytes > kMaxTileListBytes) rows /= 2;
    // Narrower tiles give more threads work, where rows are too short to split.
    const bool canSplit = problem.N() >= threads * kMinPieceItemsPerWinner * problem.K();
    while (rows > 1 && !canSplit && Tiles(problem.input, rows) < threads) rows /= 2;
    return std::min(rows, problem.input.inner);
}

// Rows stay whole if that keeps the threads busy for 7/8 of the time. Otherwise they get the fewest pieces
// that make it 31/32, or the best number that their length allows.
std::int64_t Pieces(const Problem& problem, std::int64_t tiles, std::int64_t threads) {
    const std::int64_t most = std::min(threads, problem.N() / (kMinPieceItemsPerWinner * problem.K()));
    const auto rounds = [&](std::int64_t pieces) { return CeilDiv(tiles * pieces, threads); };
    if (8 * tiles >= 7 * rounds(1) * threads) return 1;
    std::int64_t best = 1;
    for (std::int64_t pieces = 2; pieces <= most && 32 * tiles * best < 31 * rounds(best) * threads;
         ++pieces) {
        if (rounds(pieces) * best < rounds(best) * pieces) best = pieces;
    }
    return best;
}

CpuPlan PlanLanes(const Problem& problem, int threads) {
    CpuPlan plan{
        .algorithm = TopKAlgorithm::Heap,
        .threads = static_cast<int>(std::min<std::int64_t>(threads, Tiles(problem.input, kLaneRows))),
        .inLanes = true,
        .capacity = problem.K(),
        .tileRows = kLaneRows};
    plan.scratchBytes = CpuLayout(problem, plan).totalBytes;
    return plan;
}

CpuPlan PlanLists(const Problem& problem, TopKAlgorithm family, int threads, std::int64_t tileRows) {
    const int itemSize = UnitSize(problem.input.type);
    const std::int64_t tiles = Tiles(problem.input, tileRows);
    CpuPlan plan{.algorithm = family, .tileRows = tileRows};
    plan.pieces = Pieces(problem, tiles, threads);
    plan.threads = static_cast<int>(std::min<std::int64_t>(threads, tiles * plan.pieces));

    const std::int64_t pieceItems = CeilDiv(problem.N(), plan.pieces);
    plan.capacity = std::min(pieceItems, ListCapacity(family, problem.K()));
    if (problem.input.strides.along != 1) {
        plan.tileItems = std::min(pieceItems, kTileBytes / itemSize / tileRows);
    }
    const std::int64_t fed = plan.tileItems > 0 ? plan.tileItems : pieceItems;
    const std::int64_t groupItems = select::cpu::GroupItems(fed, problem.K(), itemSize);
    if (family == TopKAlgorithm::Heap && groupItems > 0) {
        plan.groups = std::min(CeilDiv(fed, groupItems), std::max(kMinGroups, 16 * problem.K()));
    }
    plan.scratchBytes = CpuLayout(problem, plan).totalBytes;
    return plan;
}

void Describe(CpuPlan& plan, bool forced) {
    if (plan.inLanes) {
        plan.kernel = "row per lane";
        plan.reason = "rows are short, so each vector lane keeps the best k of its own";
    } else if (plan.algorithm == TopKAlgorithm::Sort) {
        plan.kernel = "vector sort";
        plan.reason = "k is the whole row, so all that is left is to sort it";
    } else if (plan.algorithm == TopKAlgorithm::Radix) {
        plan.kernel = "radix select";
    } else if (plan.groups > 0) {
        plan.kernel = "group maxima";
        plan.reason = "k is small beside n, so only the k groups with the best maxima are read twice";
    } else {
        plan.kernel = "running bound";
        plan.reason = "too few items for each winner to skip groups, so every item meets the bound";
    }
    if (forced) plan.reason = "the caller forced this family";
}

}  // namespace

CpuPlan PlanCpu(const Problem& anyProblem, TopKAlgorithm algorithm, int maxThreads,
                std::int64_t vectorBytes) {
    const bool forced = algorithm != TopKAlgorithm::Auto;
    int threads = UsefulThreads(anyProblem, maxThreads);
    const bool lanesAlongOuter = TilesRunAlongOuter(anyProblem.input, kMinLaneRows);
    const bool inLanes = (!forced || algorithm == TopKAlgorithm::Heap) &&
                         SuitsLanes(Oriented(anyProblem, lanesAlongOuter), threads, vectorBytes);
    const bool alongOuter = inLanes ? lanesAlongOuter : TilesRunAlongOuter(anyProblem.input, 2);
    const Problem problem = Oriented(anyProblem, alongOuter);
    const bool onlySorts = problem.K() == problem.N() && problem.sorted && !inLanes;
    if (!forced) algorithm = onlySorts ? TopKAlgorithm::Sort : TopKAlgorithm::Heap;

    std::int64_t tileRows = TileRows(problem, algorithm, threads);
    const auto makePlan = [&] {
        return inLanes ? PlanLanes(problem, threads) : PlanLists(problem, algorithm, threads, tileRows);
    };
    CpuPlan plan = makePlan();

    const double scratchLimit =
        Rows(problem) * static_cast<double>(problem.N() * UnitSize(problem.input.type)) / 8 +
        kScratchAllowance;
    while (problem.K() <= kMaxFrugalK && static_cast<double>(plan.scratchBytes) > scratchLimit &&
           threads > 1) {
        if (tileRows > 4) {
            tileRows /= 2;
        } else {
            threads -= std::max(1, threads / 8);
        }
        plan = makePlan();
    }
    plan.tilesRunAlongOuter = alongOuter;
    Describe(plan, forced);
    return plan;
}

}  // namespace kbest::topk
