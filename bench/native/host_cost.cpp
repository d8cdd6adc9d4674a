// What a warm, plain TopK call costs: no graph, the default stream and pool, and no scratch from the caller.
#include <algorithm>
#include <chrono>
#include <vector>

#include "empty_kernel.h"
#include "kbest_call.h"

namespace kbest::bench {

// Mirrored in native.py.
struct HostCost {
    int launches;
    double callUs;
    double launchesUs;  // for as many empty kernels
    double endToEndUs;  // until the result is ready
};

namespace {

constexpr int kRounds = 15;
// Few enough that the driver's queue never fills, which would make the host wait for the GPU.
constexpr int kMostCallsPerRound = 16;
constexpr int kMostLaunchesPerRound = 256;

// Memory fills and copies are not counted, so they are charged to the call.
int CountKernels(const Call& call) {
    cudaGraph_t graph = nullptr;
    Check(cudaStreamBeginCapture(call.stream, cudaStreamCaptureModeThreadLocal));
    try {
        Run(call);
    } catch (...) {
        if (cudaStreamEndCapture(call.stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
        throw;
    }
    Check(cudaStreamEndCapture(call.stream, &graph));
    std::size_t count = 0;
    Check(cudaGraphGetNodes(graph, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    Check(cudaGraphGetNodes(graph, nodes.data(), &count));
    const auto kernels = std::count_if(nodes.begin(), nodes.end(), [](cudaGraphNode_t node) {
        cudaGraphNodeType type{};
        Check(cudaGraphNodeGetType(node, &type));
        return type == cudaGraphNodeTypeKernel;
    });
    Check(cudaGraphDestroy(graph));
    return static_cast<int>(kernels);
}

// The host's time for one of `count` actions, starting from an idle GPU.
template <class Action>
double HostUs(int count, Action&& action) {
    Check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) action();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
           count;
}

double Median(std::vector<double> samples) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

HostCost Measure(const Call& call) {
    const int launches = CountKernels(call);
    const int calls = std::clamp(kMostLaunchesPerRound / std::max(launches, 1), 1, kMostCallsPerRound);
    KbestCall plain(call);
    plain.options.context = {};
    const auto launchEmpties = [launches] {
        for (int i = 0; i < launches; ++i) LaunchEmptyKernel();
    };
    const auto callAndWait = [&plain] {
        plain();
        Check(cudaStreamSynchronize(nullptr));
    };

    // In turns, so that a change in the host's speed touches all three. The median drops the cold first
    // round.
    std::vector<double> callUs(kRounds);
    std::vector<double> launchesUs(kRounds);
    std::vector<double> endToEndUs(kRounds);
    for (std::size_t round = 0; round < kRounds; ++round) {
        launchesUs[round] = HostUs(calls, launchEmpties);
        endToEndUs[round] = HostUs(2, callAndWait);
        callUs[round] = HostUs(calls, plain);
    }
    Check(cudaDeviceSynchronize());
    return {launches, Median(callUs), Median(launchesUs), Median(endToEndUs)};
}

}  // namespace

KBEST_BENCH_EXPORT int BenchHostCost(const Call* call, HostCost* cost) {
    return Guard([=] {
        *cost = Measure(*call);
        return std::string();
    });
}

}  // namespace kbest::bench
