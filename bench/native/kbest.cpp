// kbest itself, on the caller's stream and in the caller's scratch.
#include <kbest/error.h>

#include "kbest_call.h"

namespace kbest::bench {

Plan Prepare(const Call& call) {
    KbestCall topK(call);
    try {
        const TopKPlan plan = PlanTopK(topK.input, KbestCall::kDim, topK.k, topK.options);
        // The scratch depends on which outputs there are, so the call itself is asked.
        std::size_t scratchBytes = 0;
        topK.options.context.dryRun = &scratchBytes;
        topK();
        return {scratchBytes, MakeMessage(TopKAlgorithmName(plan.algorithm), ", ", plan.kernel, "; ",
                                          plan.launch, "; ", plan.reason)};
    } catch (const InvalidArgument& error) {
        if (topK.options.algorithm == TopKAlgorithm::Auto) throw;
        throw Unsupported(error.what());
    }
}

void Run(const Call& call) { KbestCall{call}(); }

}  // namespace kbest::bench
