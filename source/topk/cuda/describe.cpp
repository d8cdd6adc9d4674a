// A GPU plan in words.
#include <kbest/error.h>

#include "select/cuda/sizes.h"
#include "topk/cuda/planner.h"

namespace kbest::topk {
namespace {

std::string Grid(std::int64_t clusters, int threads, std::size_t sharedBytes, int clusterSize = 1) {
    return MakeMessage("grid ", clusters * clusterSize, ", block ", threads, ", ", sharedBytes,
                       " shared bytes", clusterSize > 1 ? MakeMessage(", cluster ", clusterSize) : "");
}

std::string Groups(int groupShift) {
    return MakeMessage("maxima of ", select::kVectorBytes << groupShift, " bytes");
}

std::string Levels(const Pyramid& pyramid) {
    std::string text;
    for (int i = 0; i < pyramid.levels; ++i) text += Groups(pyramid.maxima[i].groupShift) + " to scratch; ";
    return text;
}

struct Launches {
    std::int64_t rows;

    std::string operator()(const NetworkPlan& plan) const {
        return MakeMessage(Grid(plan.Blocks(rows), NetworkPlan::kThreads, plan.sharedBytes), ", lanes a row ",
                           1 << plan.laneShift, ", keeping ", plan.kept);
    }

    std::string operator()(const HeapPlan& plan) const {
        return MakeMessage(Grid(plan.Blocks(rows), plan.threads, plan.sharedBytes), ", heaps a row ",
                           plan.threads >> plan.rowShift, plan.parts > 0 ? ", seeded" : "");
    }

    std::string operator()(const BlockRadixPlan& plan) const {
        std::string text =
            Levels(plan.pyramid) + Grid(rows, plan.threads, plan.sharedBytes, plan.clusterSize);
        if (plan.hasFusedLevel) text += ", " + Groups(plan.pyramid.maxima[plan.pyramid.levels].groupShift);
        return text;
    }

    std::string operator()(const StripesPlan& plan) const {
        return Grid(rows, plan.block.threads, plan.sharedBytes, plan.block.clusterSize);
    }

    std::string operator()(const SievePlan& plan) const {
        return MakeMessage(Grid(rows, plan.threads, plan.sharedBytes, plan.clusterSize),
                           ", sampling one vector in ", plan.spacing);
    }

    std::string operator()(const GridRadixPlan& plan) const {
        const GridRadixPlan::Level& level = plan.levels[0];
        return MakeMessage(
            Levels(plan.pyramid), "count passes ", level.countPasses, " of grid ", rows * level.countBlocks,
            "; collection with ",
            Grid(rows * level.collectBlocks, GridRadixPlan::kCollectThreads, plan.sharedBytes),
            plan.buckets.count > 0 ? MakeMessage("; ", plan.buckets.count, " buckets a row") : "");
    }
};

}  // namespace

const char* KernelName(const CudaPlan& plan) {
    return std::visit([](const auto& kernel) { return kernel.kName; }, plan.kernel);
}

std::string Describe(const CudaPlan& plan) { return std::visit(Launches{plan.batchRows}, plan.kernel); }

}  // namespace kbest::topk
