#include "candidates.h"

#include <kbest/error.h>

#include "select/cuda/sizes.h"
#include "topk/cuda/shapes.h"

namespace kbest::tune {
namespace {

using namespace topk;
using select::kMaxGroupShift;
using std::int64_t;

// A lone block or thread that reads more than this is never the best plan.
constexpr int64_t kMostPerBlock = int64_t{1} << 21;
constexpr int64_t kMostPerThread = 8192;

class Enumeration {
public:
    Enumeration(const Problem& problem, const DeviceLimits& limits)
        : problem_(problem), limits_(limits), rows_(problem.input.RowCount()) {}

    std::vector<CudaPlan> All() {
        if (problem_.N() <= 4096) {
            for (int laneShift = 0; laneShift <= 5; ++laneShift) Add(NetworkShape{laneShift});
        }
        if (problem_.K() <= 128) AddHeaps();
        AddBlockRadix({}, problem_.N());
        AddClusters();
        if (problem_.K() >= 256 && problem_.N() >= 4096) {
            for (int shift = kNoGroups; shift <= kMaxGroupShift; ++shift) {
                if (!GroupsPay(problem_.N(), shift)) continue;
                for (const int bucketItems : {0, 1024, 2048, 4096}) {
                    if (16 * bucketItems <= problem_.K()) Add(GridRadixShape{shift, bucketItems});
                }
            }
        }
        return plans_;
    }

private:
    template <class Shape>
    void Add(const Shape& shape) {
        if (const auto plan = PlanFor(problem_, shape, limits_)) plans_.push_back(*plan);
    }

    [[nodiscard]] bool GroupsPay(int64_t length, int shift) const {
        return shift == kNoGroups || 2 * GroupCount(problem_, length, shift) >= 3 * problem_.K();
    }

    void AddHeaps() {
        for (int threads = 64; threads <= 512; threads *= 2) {
            for (int rowShift = 0; 1 << rowShift <= threads; ++rowShift) {
                const int stripes = threads >> rowShift;
                const bool followsMemory =
                    problem_.input.inner == 1 ? rowShift <= 4 : 1 << rowShift <= 8 * problem_.input.inner;
                if (!followsMemory || problem_.N() / stripes > kMostPerThread || stripes > problem_.N())
                    continue;
                Add(HeapShape{threads, rowShift, 0});
                for (int sampleStride = 16; sampleStride <= 64 && stripes > 1; sampleStride *= 2) {
                    Add(HeapShape{threads, rowShift, sampleStride});
                }
            }
        }
    }

    // Every way to finish `shape`, whose top level has `length` elements.
    void AddBlockRadix(BlockRadixShape shape, int64_t length) {
        for (shape.fusedShift = kNoGroups; shape.fusedShift <= kMaxGroupShift; ++shape.fusedShift) {
            const int64_t top =
                shape.fusedShift == kNoGroups ? length : GroupCount(problem_, length, shape.fusedShift);
            if (GroupsPay(length, shape.fusedShift) && top <= 8192 + 64 * problem_.K())
                AddBlocks(shape, length);
        }
        if (shape.levels == Pyramid::kMaxLevels || (shape.levels > 0 && length < 65536)) return;
        if (problem_.input.inner == 1 && problem_.N() < 16384) return;
        const int level = shape.levels++;
        for (int shift = level == 0 ? 1 : 3; shift <= kMaxGroupShift; ++shift) {
            shape.groupShifts[level] = shift;
            if (GroupsPay(length, shift)) AddBlockRadix(shape, GroupCount(problem_, length, shift));
        }
    }

    void AddBlocks(BlockRadixShape shape, int64_t length) {
        for (shape.threads = 32; shape.threads <= 1024; shape.threads *= 2) {
            if (shape.threads > std::max<int64_t>(length, 128) || 64 * shape.threads < problem_.K()) continue;
            if (shape.threads < 128 && rows_ < 512) continue;
            const int mostBlocks = shape.fusedShift == kNoGroups ? 1 : limits_.maxClusterSize;
            for (shape.clusterSize = 1; shape.clusterSize <= mostBlocks; shape.clusterSize *= 2) {
                const int64_t perBlock = length / shape.clusterSize;
                if (shape.clusterSize > 1 &&
                    (rows_ * shape.clusterSize > 1100 || perBlock < 2 * shape.threads))
                    break;
                if (perBlock <= kMostPerBlock && perBlock / shape.threads <= kMostPerThread) Add(shape);
            }
        }
    }

    void AddClusters() {
        const int64_t vectors = problem_.N() / VectorWidth(problem_);
        for (int threads = rows_ < 512 ? 128 : 32; threads <= 1024; threads *= 2) {
            for (int blocks = 1; blocks <= limits_.maxClusterSize; blocks *= 2) {
                const int64_t loads = vectors / threads / blocks;
                if (loads < 1 || (blocks > 1 && rows_ * blocks > 2200)) break;
                if (loads > 32 && rows_ * blocks * threads < 30000 && blocks * threads < 8192) continue;
                for (int setShift = 0; setShift <= 5; ++setShift) {
                    if (setShift == 0 || problem_.K() > 3 << setShift)
                        Add(StripesShape{threads, blocks, setShift});
                }
                if (problem_.K() >= 64) AddGuesses({threads, blocks});
            }
        }
    }

    void AddGuesses(SieveShape shape) {
        const auto k = static_cast<double>(problem_.K());
        for (shape.guess = 0; shape.guess < std::ssize(kGuesses); ++shape.guess) {
            for (const bool wholeVectors : {true, false}) {
                shape.samplesWholeVectors = wholeVectors;
                const double sampled =
                    kGuesses[shape.guess].sampledWinners / k * (wholeVectors ? 1 : VectorWidth(problem_));
                if (sampled < 0.002 || sampled > 0.3) continue;
                for (shape.prefetchedTiles = 0; shape.prefetchedTiles <= 1; ++shape.prefetchedTiles)
                    Add(shape);
            }
        }
    }

    Problem problem_;
    DeviceLimits limits_;
    int64_t rows_;
    std::vector<CudaPlan> plans_;
};

std::string Shifts(const Pyramid& pyramid) {
    std::string text = "p";
    for (int i = 0; i < pyramid.levels; ++i) text += std::to_string(pyramid.maxima[i].groupShift);
    return text;
}

struct Name {
    std::string operator()(const NetworkPlan& plan) const {
        return MakeMessage("network l", 1 << plan.laneShift);
    }
    std::string operator()(const HeapPlan& plan) const {
        return MakeMessage("heap t", plan.threads, " r", 1 << plan.rowShift, " e", plan.sampleStride);
    }
    std::string operator()(const BlockRadixPlan& plan) const {
        return MakeMessage(
            "radix ", Shifts(plan.pyramid), " s",
            plan.hasFusedLevel ? plan.pyramid.maxima[plan.pyramid.levels].groupShift : kNoGroups, " t",
            plan.threads, " c", plan.clusterSize);
    }
    std::string operator()(const StripesPlan& plan) const {
        return MakeMessage("stripes t", plan.block.threads, " c", plan.block.clusterSize, " q",
                           1 << plan.quorum.setShift);
    }
    std::string operator()(const SievePlan& plan) const {
        return MakeMessage("sieve t", plan.threads, " c", plan.clusterSize, " q", 1 << plan.quorum.setShift,
                           "x", plan.quorum.quota, plan.samplesWholeVectors ? " v" : " e", plan.spacing, " a",
                           plan.prefetchedTiles);
    }
    std::string operator()(const GridRadixPlan& plan) const {
        return MakeMessage("sort ", Shifts(plan.pyramid), " b", plan.buckets.count);
    }
};

}  // namespace

std::string ShapeName(const CudaPlan& plan) { return std::visit(Name{}, plan.kernel); }

std::vector<CudaPlan> Candidates(const Problem& problem, const DeviceLimits& limits) {
    return Enumeration(problem, limits).All();
}

}  // namespace kbest::tune
