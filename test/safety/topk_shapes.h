// Asks TopK's planner for small shapes that reach each of its kernels. A fixed list of shapes would lose a
// kernel whenever a threshold moves. None of this needs a GPU.
#pragma once

#include <kbest/error.h>

#include <map>
#include <string>
#include <vector>

#include "safety/inputs.h"
#include "support/dense_problem.h"
#include "support/topk_case.h"
#include "topk/cuda/planner.h"

namespace kbest::test::safety {

// What a plan launches, in enough detail to tell apart all the kernels that are compiled for one key type. A
// new kind of plan stops this from compiling.
struct TopKLaunches {
    using Names = std::vector<std::string>;

    const topk::Problem& problem;

    Names operator()(const topk::NetworkPlan& plan) const { return {MakeMessage("networks of ", plan.kept)}; }
    Names operator()(const topk::HeapPlan& /*plan*/) const { return {"heaps"}; }
    Names operator()(const topk::StripesPlan& plan) const {
        return {InClusters("stripes", plan.block.clusterSize)};
    }
    Names operator()(const topk::SievePlan& plan) const { return {InClusters("sieve", plan.clusterSize)}; }

    Names operator()(const topk::BlockRadixPlan& plan) const {
        Names names = Levels(plan.pyramid);
        names.push_back(InClusters("block radix", plan.clusterSize));
        return names;
    }

    Names operator()(const topk::GridRadixPlan& plan) const {
        Names names = Levels(plan.pyramid);
        names.emplace_back("grid radix");
        if (plan.levels[0].countPasses > 0) names.emplace_back("grid count");
        if (problem.sorted) names.emplace_back(plan.buckets.count > 0 ? "bucket sort" : "merge sort");
        return names;
    }

    static std::string InClusters(const std::string& name, int size) {
        return size > 1 ? name + " in clusters" : name;
    }

    [[nodiscard]] Names Levels(const topk::Pyramid& pyramid) const {
        Names names;
        for (int level = 0; level < pyramid.levels; ++level)
            names.emplace_back(level == 0 && problem.input.strides.along != 1 ? "column maxima"
                                                                              : "row maxima");
        return names;
    }
};

// Names such as "float16 sieve in clusters".
inline std::vector<std::string> TopKKernels(const topk::Problem& problem, const topk::CudaPlan& plan) {
    std::vector<std::string> names = std::visit(TopKLaunches{problem}, plan.kernel);
    for (std::string& name : names)
        name.insert(0, DataTypeName(select::KeyTypeOf(problem.input.type)) + std::string(" "));
    return names;
}

// The problem that TopK makes of Inputs::x.
inline topk::Problem TopKProblemOf(const InputShape& shape) {
    const std::int64_t rows = shape.batch * shape.beams;
    return DenseProblem(shape.isStrided ? 1 : rows, shape.n, shape.isStrided ? rows : 1, shape.k, shape.type);
}

struct TopKShape {
    InputShape input;
    bool plansForSmallCard;  // with kSmallCard as TopKOptions::limits, which reaches some kernels much sooner
};

// For each kernel that TopK launches on such a card, the shape with the fewest elements that reaches it, out
// of a grid of shapes. Rows have odd lengths, so that the second is unaligned.
inline std::map<std::string, TopKShape> SmallestTopKShapes(const DeviceLimits& limits) {
    constexpr std::int64_t kMostElements = std::int64_t{1} << 21;
    std::map<std::string, TopKShape> smallest;
    const auto tryShape = [&](const TopKShape& shape) {
        const topk::Problem problem = TopKProblemOf(shape.input);
        const auto plan =
            topk::PlanCuda(problem, TopKAlgorithm::Auto, shape.plansForSmallCard ? kSmallCard : limits);
        for (const std::string& kernel : TopKKernels(problem, plan.value())) {
            TopKShape& best = smallest.try_emplace(kernel, shape).first->second;
            if (shape.input.Elements() < best.input.Elements()) best = shape;
        }
    };
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        if (type != select::KeyTypeOf(type)) continue;
        for (InputShape shape{.type = type, .batch = 1}; shape.batch <= 4096; shape.batch *= 8) {
            for (shape.n = 9; shape.Elements() <= kMostElements; shape.n = (shape.n + shape.n / 3) | 1) {
                for (shape.k = 1; shape.k <= shape.n; shape.k += (shape.k + 1) / 2) {
                    for (const bool isStrided : {false, true}) {
                        shape.isStrided = isStrided;
                        tryShape({shape, false});
                        tryShape({shape, true});
                    }
                }
            }
        }
    }
    return smallest;
}

}  // namespace kbest::test::safety
