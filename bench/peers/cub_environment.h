// What both of CUB's top-k algorithms are asked for.
#pragma once

#include <cuda/__execution/determinism.h>
#include <cuda/__execution/output_ordering.h>
#include <cuda/__execution/require.h>
#include <cuda/std/execution>
#include <cuda/stream>

namespace kbest::bench {

// CUB's fastest mode: any winners among ties, in any order.
template <class... More>
auto FastestEnvironment(cudaStream_t stream, More... more) {
    namespace execution = cuda::execution;
    return cuda::std::execution::env{execution::require(execution::determinism::not_guaranteed,
                                                        execution::output_ordering::unsorted, more...),
                                     cuda::stream_ref{stream}};
}

}  // namespace kbest::bench
