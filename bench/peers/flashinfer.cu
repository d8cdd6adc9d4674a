// FlashInfer's top-k, with its own choice between the filtered and the multi-block radix kernels.
#include <flashinfer/math.cuh>  // topk.cuh uses it without including it
#include <flashinfer/topk.cuh>

#include "float_types.h"

namespace kbest::bench {

namespace sampling = flashinfer::sampling;

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(!call.sorted || call.k <= 2048, "sorts k up to 2,048");
    // The radix kernel holds a row in the shared memory of blocks that wait for each other, so a longer
    // row would hang it. The margin is for the blocks' histograms.
    const std::int64_t processors = DeviceAttribute(cudaDevAttrMultiProcessorCount);
    const std::int64_t blockBytes = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 8192;
    Require(call.n * UnitSize(call.dataType) <= processors * blockBytes, "a row must fit in shared memory");
    return {std::size_t{1} << 20};  // the zeroed row states, as large as FlashInfer's Python makes them
}

void Run(const Call& call) {
    WithFloatType(call, [&](auto* input, auto* values) {
        Check(sampling::TopKDispatch(input, call.index, values, call.outer, call.k, call.n,
                                     reinterpret_cast<sampling::RadixRowState*>(call.scratch), call.sorted,
                                     /*deterministic=*/false, sampling::TopKTieBreak::None, call.stream));
    });
}

}  // namespace kbest::bench
