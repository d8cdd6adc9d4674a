// FlashInfer's top-k, with its own choice between the filtered and the multi-block radix kernels.
#include <flashinfer/math.cuh>  // topk.cuh uses it without including it
#include <flashinfer/topk.cuh>

#include "flashinfer_topk.h"
#include "float_types.h"

namespace kbest::bench {

namespace sampling = flashinfer::sampling;

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(!call.sorted || call.k <= 2048, "sorts k up to 2,048");
    RequireRowFitsSharedMemory(call);
    return {kRowStateBytes};
}

void Run(const Call& call) {
    WithFloatType(call, [&](auto* input, auto* values) {
        Check(sampling::TopKDispatch(input, call.index, values, call.outer, call.k, call.n,
                                     reinterpret_cast<sampling::RadixRowState*>(call.scratch), call.sorted,
                                     /*deterministic=*/false, sampling::TopKTieBreak::None, call.stream));
    });
}

}  // namespace kbest::bench
