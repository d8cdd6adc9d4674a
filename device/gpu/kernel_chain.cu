// The backend's part in a Recording: it starts kernels that were written down, alone or as a graph.
#include <kbest/launch.cuh>

#include "gpu/backend.h"
#include "gpu/outside_capture.h"

namespace kbest::gpu {
namespace {

// Lets `node` be set up while `before` still runs. No kernel starts early before CUDA 12.3.
void AddEarlyEdge([[maybe_unused]] cudaGraph_t graph, [[maybe_unused]] cudaGraphNode_t before,
                  [[maybe_unused]] cudaGraphNode_t node) {
#if CUDART_VERSION >= 12030
    cudaGraphEdgeData edge{};
    edge.from_port = cudaGraphKernelNodePortProgrammatic;
    edge.type = cudaGraphDependencyTypeProgrammatic;
#if CUDART_VERSION >= 13000
    CheckCuda(cudaGraphAddDependencies(graph, &before, &node, &edge, 1), "cudaGraphAddDependencies");
#else
    CheckCuda(cudaGraphAddDependencies_v2(graph, &before, &node, &edge, 1), "cudaGraphAddDependencies");
#endif
#endif
}

// `before` is null for the first node.
cudaGraphNode_t AddNode(cudaGraph_t graph, cudaGraphNode_t before, const detail::KernelCall& call) {
    cudaKernelNodeParams parameters{};
    parameters.func = const_cast<void*>(call.kernel);
    parameters.gridDim = dim3(call.clusters * call.clusterSize);
    parameters.blockDim = dim3(call.threads);
    parameters.sharedMemBytes = static_cast<unsigned>(call.sharedBytes);
    parameters.kernelParams = call.arguments;
    const bool waits = before != nullptr && !call.startsEarly;
    cudaGraphNode_t node = nullptr;
    CheckCuda(cudaGraphAddKernelNode(&node, graph, waits ? &before : nullptr, waits ? 1 : 0, &parameters),
              call.what);
    if (call.clusterSize > 1) {
        cudaKernelNodeAttrValue value{};
        value.clusterDim = {call.clusterSize, 1, 1};
        CheckCuda(cudaGraphKernelNodeSetAttribute(node, cudaKernelNodeAttributeClusterDimension, &value),
                  call.what);
    }
    if (before != nullptr && call.startsEarly) AddEarlyEdge(graph, before, node);
    return node;
}

}  // namespace

void LaunchKernel(const detail::KernelCall& call, CUstream_st* stream) {
    CheckCuda(TryLaunch(call, stream), call.what);
}

std::shared_ptr<CUgraphExec_st> BuildChain(std::span<const detail::KernelCall> calls) {
    const OutsideCapture outside;
    cudaGraph_t graph = nullptr;
    CheckCuda(cudaGraphCreate(&graph, 0), "cudaGraphCreate");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    cudaGraphNode_t last = nullptr;
    for (const detail::KernelCall& call : calls) last = AddNode(graph, last, call);
    return Instantiate(graph);
}

}  // namespace kbest::gpu
