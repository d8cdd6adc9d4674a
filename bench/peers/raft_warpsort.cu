// RAFT's select_k by warp sort: kWarpDistributedShm, its choice for 2 < k <= 256 unless rows are few and
// short.
#include <raft/matrix/detail/select_warpsort.cuh>

#include "float_types.h"
#include "raft_handle.h"

namespace kbest::bench {

namespace select = raft::matrix::detail::select;

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(call.k <= select::warpsort::kMaxCapacity, "k up to 256");
    Require(call.sorted, "always sorts");
    return {RaftHandle::ScratchBytes(call)};
}

void Run(const Call& call) {
    WithFloatType(call, [&]<class T>(T* input, T* values) {
        select::warpsort::select_k_impl<T, int, select::warpsort::warp_sort_distributed_ext,
                                        select::dense_layout<int>>(
            RaftHandle::For(call), input, nullptr, call.outer, call.n, static_cast<int>(call.k), values,
            call.index, /*select_min=*/false);
    });
}

}  // namespace kbest::bench
