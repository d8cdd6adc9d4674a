// A GPU plan in words.
#include <kbest/error.h>

#include "select/cuda/sizes.h"
#include "topk/cuda/planner.h"

namespace kbest::topk {
namespace {

using select::CeilDiv;

std::string Grid(std::int64_t blocks, int threads, std::size_t sharedBytes) {
    return MakeMessage("grid ", blocks, ", block ", threads, ", ", sharedBytes, " shared bytes");
}

std::string Clusters(std::int64_t clusters, int size, int threads, std::size_t sharedBytes) {
    return Grid(clusters * size, threads, sharedBytes) + (size > 1 ? MakeMessage(", cluster ", size) : "");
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
        const auto blocks = CeilDiv<std::int64_t>(rows, NetworkPlan::kThreads >> plan.laneShift);
        return MakeMessage(Grid(blocks, NetworkPlan::kThreads, plan.sharedBytes), ", lanes a row ",
                           1 << plan.laneShift, ", keeping ", plan.kept);
    }

    std::string operator()(const HeapPlan& plan) const {
        return MakeMessage(
            Grid(CeilDiv(rows, std::int64_t{1} << plan.rowShift), plan.threads, plan.sharedBytes),
            ", heaps a row ", plan.threads >> plan.rowShift, plan.parts > 0 ? ", seeded" : "");
    }

    std::string operator()(const BlockRadixPlan& plan) const {
        std::string text =
            Levels(plan.pyramid) + Clusters(rows, plan.clusterSize, plan.threads, plan.sharedBytes);
        if (plan.hasSummit) text += ", " + Groups(plan.pyramid.maxima[plan.pyramid.levels].groupShift);
        return text;
    }

    std::string operator()(const StripesPlan& plan) const {
        return Clusters(rows, plan.block.clusterSize, plan.block.threads, plan.sharedBytes);
    }

    std::string operator()(const SievePlan& plan) const {
        return MakeMessage(Clusters(rows, plan.clusterSize, plan.threads, plan.sharedBytes),
                           ", sampling one vector in ", plan.spacing);
    }

    std::string operator()(const SegmentedSortPlan& plan) const {
        const SegmentedSortPlan::Level& level = plan.levels[0];
        return MakeMessage(
            Levels(plan.pyramid), "count passes ", level.countPasses, " of grid ", rows * level.countBlocks,
            "; collection with ",
            Grid(rows * level.collectBlocks, SegmentedSortPlan::kCollectThreads, plan.sharedBytes),
            plan.buckets.count > 0 ? MakeMessage("; ", plan.buckets.count, " buckets a row") : "");
    }
};

struct Name {
    const char* operator()(const NetworkPlan& /*plan*/) const { return "sorting networks"; }
    const char* operator()(const HeapPlan& /*plan*/) const { return "shared-memory heaps"; }
    const char* operator()(const BlockRadixPlan& /*plan*/) const { return "block radix select"; }
    const char* operator()(const StripesPlan& /*plan*/) const { return "stripe maxima"; }
    const char* operator()(const SievePlan& /*plan*/) const { return "sieve"; }
    const char* operator()(const SegmentedSortPlan& /*plan*/) const {
        return "grid radix select and segmented sort";
    }
};

}  // namespace

const char* KernelName(const CudaPlan& plan) { return std::visit(Name{}, plan.kernel); }

std::string Describe(const CudaPlan& plan) { return std::visit(Launches{plan.batchRows}, plan.kernel); }

}  // namespace kbest::topk
