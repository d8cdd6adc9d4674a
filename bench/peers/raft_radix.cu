// RAFT's select_k by radix. Calls the part directly, since select_k itself compiles every algorithm.
#include <raft/matrix/detail/select_k.cuh>

#include "float_types.h"
#include "raft_handle.h"

namespace kbest::bench {
namespace {

namespace detail = raft::matrix::detail;

template <class T>
void Select(const Call& call, const T* input, T* values) {
    const raft::resources& handle = RaftHandle::For(call);
    const int k = static_cast<int>(call.k);
    const bool fused = detail::choose_select_k_algorithm(call.outer, call.n, k) !=
                       raft::matrix::SelectAlgo::kRadix11bitsExtraPass;
    detail::select::radix::select_k<T, int, 11, 512, detail::select::dense_layout<int>>(
        handle, input, nullptr, call.outer, call.n, k, values, call.index, /*select_min=*/false, fused,
        nullptr);
    if (!call.sorted) return;

    rmm::device_uvector<int> starts(call.outer + 1, call.stream,
                                    raft::resource::get_workspace_resource_ref(handle));
    raft::linalg::map_offset(handle, raft::make_device_vector_view<int, int>(starts.data(), starts.size()),
                             raft::mul_const_op<int>(k));
    detail::segmented_sort_by_key<T, int>(handle, values, call.index, call.outer, call.OutputItems(),
                                          starts.data(), /*asc=*/false);
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    return {RaftHandle::ScratchBytes(call)};
}

void Run(const Call& call) {
    WithFloatType(call, [&](auto* input, auto* values) { Select(call, input, values); });
}

}  // namespace kbest::bench
