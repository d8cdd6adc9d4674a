// kbest itself, on the caller's stream and in the caller's scratch.
#include <kbest/error.h>

#include "kbest_call.h"

namespace kbest::bench {

Plan Prepare(const Call& call) {
    const KbestCall topK(call);
    try {
        const TopKPlan plan =
            PlanTopK(topK.input, topK.values, topK.index, KbestCall::kDim, topK.k, topK.options);
        return {plan.scratchBytes, MakeMessage(TopKAlgorithmName(plan.algorithm), ", ", plan.kernel, "; ",
                                               plan.launch, "; ", plan.reason)};
    } catch (const InvalidArgument& error) {
        if (topK.options.algorithm == TopKAlgorithm::Auto) throw;
        throw Unsupported(error.what());
    }
}

void Run(const Call& call) { KbestCall{call}(); }

}  // namespace kbest::bench
