// FlashInfer's cluster kernel, with the launch settings that its Python package chooses.
#include <flashinfer/fast_topk_clusters_exact.cuh>

#include "float_types.h"

namespace kbest::bench {
namespace {

constexpr int kCandidateBytes = 16;

int ClusterSize(const Call& call) {
    if (call.n < 8192 || call.outer >= 256) return 1;
    if (call.outer >= 128) return 2;
    return call.outer > 32 ? 4 : 8;
}

// As many as leave room for two blocks on a multiprocessor.
int CachedCandidates(const Call& call) {
    const int budget = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) / 2 - 1024;
    return (budget - flashinfer::sampling::get_shared_mem_bytes(call.k, 0)) / kCandidateBytes;
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(!call.sorted, "never sorts");
    Require(call.outer == 1 || call.n % 4 == 0, "loads four items at a time, so rows must be aligned");
    Require(DeviceAttribute(cudaDevAttrClusterLaunch) != 0, "needs clusters");
    Require(call.k <= 65536 && CachedCandidates(call) > 0, "the winners must fit in shared memory");
    Require(call.InputItems() <= INT32_MAX / 4, "32-bit offsets into its overflow buffer");
    return {static_cast<std::size_t>(call.InputItems()) * kCandidateBytes};
}

void Run(const Call& call) {
    const int cluster = ClusterSize(call);
    WithFloatType(call, [&](auto* input, auto* values) {
        flashinfer::sampling::launch_fast_topk_clusters_exact(
            input, call.index, values, call.n, /*pre_hist=*/nullptr, reinterpret_cast<int*>(call.scratch),
            /*overflow_stride=*/call.n / cluster, call.outer, /*logit_stride=*/call.n,
            /*indices_stride=*/call.k, CachedCandidates(call), cluster, /*pdl_enabled=*/false, call.k,
            call.stream);
    });
}

}  // namespace kbest::bench
