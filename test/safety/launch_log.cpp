#include "safety/launch_log.h"

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <span>
#include <utility>

namespace kbest::test::safety {
namespace {

struct LaunchLog {
    std::map<const void*, std::string> names;  // by host function, and by handle
    std::set<LaunchedKernel> launched;

    // Kernels register before main.
    static LaunchLog& Get() {
        static LaunchLog log;
        return log;
    }

    void Add(const void* kernel, dim3 block, bool hasClusters = false) {
        launched.insert({names.at(kernel), block.x * block.y * block.z, hasClusters});
    }
};

std::string Demangle(const char* name) {
    const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                      std::free);
    return text != nullptr ? text.get() : name;
}

}  // namespace

std::set<std::string> RegisteredKernels() {
    std::set<std::string> names;
    for (const auto& [function, name] : LaunchLog::Get().names) names.insert(name);
    return names;
}

std::set<LaunchedKernel> TakeLaunchedKernels() { return std::exchange(LaunchLog::Get().launched, {}); }

// With --wrap=f, the linker sends calls of f to __wrap_f, and calls of __real_f to f.
extern "C" {

void __real___cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*, dim3*,
                                   int*);
void __wrap___cudaRegisterFunction(void** module, const char* function, char* entry, const char* name,
                                   int threads, uint3* thread, uint3* block, dim3* blockSize, dim3* gridSize,
                                   int* warpSize) {
    LaunchLog::Get().names[function] = Demangle(name);
    __real___cudaRegisterFunction(module, function, entry, name, threads, thread, block, blockSize, gridSize,
                                  warpSize);
}

decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;
cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                       void** arguments) {
    bool hasClusters = false;
    for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs))
        hasClusters |= attribute.id == cudaLaunchAttributeClusterDimension;
    LaunchLog::Get().Add(function, config->blockDim, hasClusters);
    return __real_cudaLaunchKernelExC(config, function, arguments);
}

decltype(cudaGraphAddKernelNode) __real_cudaGraphAddKernelNode;
cudaError_t __wrap_cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                          const cudaGraphNode_t* before, std::size_t count,
                                          const cudaKernelNodeParams* parameters) {
    LaunchLog::Get().Add(parameters->func, parameters->blockDim);
    return __real_cudaGraphAddKernelNode(node, graph, before, count, parameters);
}

// What <<<...>>> becomes before CUDA 13.
decltype(cudaLaunchKernel) __real_cudaLaunchKernel;
cudaError_t __wrap_cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                    std::size_t sharedBytes, cudaStream_t stream) {
    LaunchLog::Get().Add(function, block);
    return __real_cudaLaunchKernel(function, grid, block, arguments, sharedBytes, stream);
}

#if CUDART_VERSION >= 13000
cudaError_t __real___cudaGetKernel(cudaKernel_t*, const void*);
cudaError_t __wrap___cudaGetKernel(cudaKernel_t* kernel, const void* function) {
    const cudaError_t status = __real___cudaGetKernel(kernel, function);
    LaunchLog::Get().names[*kernel] = LaunchLog::Get().names.at(function);
    return status;
}

cudaError_t __real___cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, std::size_t, cudaStream_t);
cudaError_t __wrap___cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                      std::size_t sharedBytes, cudaStream_t stream) {
    LaunchLog::Get().Add(kernel, block);
    return __real___cudaLaunchKernel(kernel, grid, block, arguments, sharedBytes, stream);
}
#endif
}

}  // namespace kbest::test::safety
