#include <cuda_runtime_api.h>
#include <kbest/error.h>
#include <kbest/event.h>
#include <kbest/trace.h>

// Some packagings of the toolkit leave NVTX out.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <memory>

#include "gpu/backend.h"
#include "gpu/outside_capture.h"
#include "gpu/probe.h"

namespace kbest {
namespace gpu {
namespace {

// CUDA may crash if it is called after its own teardown, so objects destroyed that late leak instead.
std::atomic<bool> exiting{false};

// DeviceGuard for a destructor's work: calls `work` unless CUDA has failed or gone.
template <class Work>
void TryOnDevice(int devID, const Work& work) noexcept {
    int previous = 0;
    if (exiting || !Succeeded(cudaGetDevice(&previous))) return;
    if (previous != devID) Succeeded(cudaSetDevice(devID));
    work();
    if (previous != devID) RestoreDevice(previous);
}

// Not if it is capturing, nor if it is the legacy stream and a blocking one is.
bool RunsWork(CUstream_st* stream) noexcept {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    return Succeeded(cudaStreamIsCapturing(stream, &status)) && status == cudaStreamCaptureStatusNone;
}

void DestroyGraph(CUgraphExec_st* graph) noexcept {
    if (!exiting) Succeeded(cudaGraphExecDestroy(graph));
}

}  // namespace

std::string TakeError(int status) {
    cudaGetLastError();
    const auto error = static_cast<cudaError_t>(status);
    return MakeMessage(cudaGetErrorString(error), " (", cudaGetErrorName(error), ')');
}

int CountDevices(std::string& whyNone) {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
        int driver = 0;
        cudaDriverGetVersion(&driver);
        whyNone = TakeError(status == cudaSuccess ? cudaErrorNoDevice : status);
        if (driver == 0) whyNone = "no NVIDIA driver is installed";
        return 0;
    }
    // Registered after CUDA's own handlers, so it runs before them.
    std::atexit([] { exiting = true; });
    return count;
}

XDevice DescribeDevice(int devID) {
    const OutsideCapture outside;
    cudaDeviceProp properties{};
    CheckCuda(cudaGetDeviceProperties(&properties, devID), "cudaGetDeviceProperties");

    XDevice device;
    device.devID = devID;
    device.name = properties.name;
    device.memSize = properties.totalGlobalMem;
    device.GPUWarpSize = properties.warpSize;
    device.GPUMaxThreadNumPerBlock = properties.maxThreadsPerBlock;
    std::copy_n(properties.maxGridSize, 3, device.GPUMaxGridSize);
    std::copy_n(properties.maxThreadsDim, 3, device.GPUMaxBlockSize);
    const DeviceGuard guard(devID);
    device.limits = {
        .computeCapability = properties.major * 10 + properties.minor,
        .multiprocessors = properties.multiProcessorCount,
        .threadsPerMultiprocessor = properties.maxThreadsPerMultiProcessor,
        .blocksPerMultiprocessor = properties.maxBlocksPerMultiProcessor,
        .sharedBytesPerMultiprocessor = properties.sharedMemPerMultiprocessor,
        .sharedBytesPerBlock = properties.sharedMemPerBlockOptin,
        .maxClusterSize = properties.clusterLaunch != 0
                              ? ProbeClusterSize(static_cast<int>(properties.sharedMemPerBlockOptin))
                              : 1,
        .codeCapability = ProbeCodeCapability()};
    return device;
}

int GetDevice() {
    int devID = 0;
    CheckCuda(cudaGetDevice(&devID), "cudaGetDevice");
    return devID;
}

void SetDevice(int devID) { CheckCuda(cudaSetDevice(devID), "cudaSetDevice"); }

void RestoreDevice(int devID) noexcept {
    if (!exiting) Succeeded(cudaSetDevice(devID));
}

void* Allocate(std::size_t bytes) {
    const OutsideCapture outside;
    void* p = nullptr;
    const cudaError_t status = cudaMalloc(&p, bytes);
    if (status != cudaErrorMemoryAllocation) CheckCuda(status, "cudaMalloc");
    return Succeeded(status) ? p : nullptr;
}

void Free(int devID, void* p) noexcept {
    TryOnDevice(devID, [p] {
        const OutsideCapture outside;
        if (RunsWork(nullptr)) Succeeded(cudaStreamSynchronize(nullptr));
        Succeeded(cudaFree(p));
    });
}

void* AllocateMappedHost(std::size_t bytes) {
    const OutsideCapture outside;
    void* p = nullptr;
    // With unified addressing, kernels use the host's pointer.
    CheckCuda(cudaHostAlloc(&p, bytes, cudaHostAllocMapped | cudaHostAllocPortable), "cudaHostAlloc");
    return p;
}

void Copy(void* dst, std::size_t dstPitch, const void* src, std::size_t srcPitch, std::size_t rowBytes,
          std::size_t rows, CUstream_st* stream) {
    // The 2-D copy refuses a pitch of 2 GiB or more, but then there are few rows.
    if (rows > 1 && std::max(dstPitch, srcPitch) <= INT_MAX) {
        CheckCuda(cudaMemcpy2DAsync(dst, dstPitch, src, srcPitch, rowBytes, rows, cudaMemcpyDefault, stream),
                  "cudaMemcpy2DAsync");
        return;
    }
    for (std::size_t row = 0; row < rows; ++row) {
        CheckCuda(cudaMemcpyAsync(static_cast<char*>(dst) + row * dstPitch,
                                  static_cast<const char*>(src) + row * srcPitch, rowBytes, cudaMemcpyDefault,
                                  stream),
                  "cudaMemcpyAsync");
    }
}

void Set(void* p, int value, std::size_t bytes, CUstream_st* stream) {
    CheckCuda(cudaMemsetAsync(p, value, bytes, stream), "cudaMemsetAsync");
}

void ZeroNow(void* p, std::size_t bytes) {
    const std::unique_ptr<CUstream_st, decltype(&DestroyStream)> stream(CreateStream(), DestroyStream);
    Set(p, 0, bytes, stream.get());
    Synchronize(stream.get());
}

CUstream_st* CreateStream() {
    cudaStream_t stream = nullptr;
    // A blocking stream would make the legacy stream unusable while it captures.
    CheckCuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    return stream;
}

void DestroyStream(CUstream_st* stream) noexcept {
    if (!exiting) Succeeded(cudaStreamDestroy(stream));
}

void Synchronize(CUstream_st* stream) {
    const OutsideCapture outside;
    CheckCuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

void WaitFor(int devID, CUstream_st* stream, int otherDevID, CUstream_st* other) {
    const DeviceGuard recording(otherDevID);
    cudaEvent_t event = nullptr;
    CheckCuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
    CheckCuda(cudaEventRecord(event, other), "cudaEventRecord");
    const DeviceGuard waiting(devID);
    CheckCuda(cudaStreamWaitEvent(stream, event, 0), "cudaStreamWaitEvent");
}

std::uint64_t StreamId(CUstream_st* stream) {
    unsigned long long id = 0;
    CheckCuda(cudaStreamGetId(stream, &id), "cudaStreamGetId");
    return id;
}

std::uint64_t LegacyStreamId() { return RunsWork(nullptr) ? StreamId(nullptr) : 0; }

std::optional<std::uint64_t> CaptureId(CUstream_st* stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    CheckCuda(cudaStreamGetCaptureInfo(stream, &status, &id), "cudaStreamGetCaptureInfo");
    if (status == cudaStreamCaptureStatusNone) return std::nullopt;
    return id;
}

std::shared_ptr<CUgraphExec_st> Capture(CUstream_st* stream, const std::function<void()>& enqueue,
                                        std::size_t& nodeCount) {
    CheckCuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
    cudaGraph_t graph = nullptr;
    try {
        enqueue();
    } catch (...) {
        if (Succeeded(cudaStreamEndCapture(stream, &graph))) Succeeded(cudaGraphDestroy(graph));
        throw;
    }
    CheckCuda(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    CheckCuda(cudaGraphGetNodes(graph, nullptr, &nodeCount), "cudaGraphGetNodes");
    return Instantiate(graph);
}

std::shared_ptr<CUgraphExec_st> Instantiate(CUgraph_st* graph) {
    cudaGraphExec_t exec = nullptr;
    CheckCuda(cudaGraphInstantiateWithFlags(&exec, graph, 0), "cudaGraphInstantiate");
    return {exec, DestroyGraph};
}

void LaunchGraph(CUgraphExec_st* graph, CUstream_st* stream) {
    CheckCuda(cudaGraphLaunch(graph, stream), "cudaGraphLaunch");
}

void OnGraphDestroyed(CUstream_st* stream, std::function<void()> done) {
    using Callback = std::function<void()>;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    CheckCuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph), "cudaStreamGetCaptureInfo");
    if (status != cudaStreamCaptureStatusActive) CheckCuda(cudaErrorStreamCaptureInvalidated, "XMem");

    // It is armed last, so that it never runs if this function throws.
    auto callback = std::make_unique<Callback>();
    const auto run = [](void* p) {
        const std::unique_ptr<Callback> owned(static_cast<Callback*>(p));
        if (*owned) (*owned)();
    };
    cudaUserObject_t object = nullptr;
    CheckCuda(cudaUserObjectCreate(&object, callback.get(), run, 1, cudaUserObjectNoDestructorSync),
              "cudaUserObjectCreate");
    Callback* const slot = callback.release();
    const cudaError_t retained = cudaGraphRetainUserObject(graph, object, 1, 0);
    if (retained == cudaSuccess) *slot = std::move(done);
    Succeeded(cudaUserObjectRelease(object, 1));
    CheckCuda(retained, "cudaGraphRetainUserObject");
}

}  // namespace gpu

detail::Event::~Event() {
    if (handle_ != nullptr && !gpu::exiting) gpu::Succeeded(cudaEventDestroy(handle_));
}

bool detail::Event::Record(int devID, const Stream& stream) noexcept {
    bool isRecorded = false;
    gpu::TryOnDevice(devID, [&] {
        isRecorded = gpu::RunsWork(stream.Handle()) &&
                     (handle_ != nullptr ||
                      gpu::Succeeded(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming))) &&
                     gpu::Succeeded(cudaEventRecord(handle_, stream.Handle()));
    });
    return isRecorded;
}

bool detail::Event::HasPassed() const noexcept {
    if (handle_ == nullptr) return true;
    if (gpu::exiting) return false;
    const gpu::OutsideCapture outside;
    return gpu::Succeeded(cudaEventQuery(handle_));
}

void detail::Event::Wait() const noexcept {
    if (handle_ == nullptr || gpu::exiting) return;
    const gpu::OutsideCapture outside;
    gpu::Succeeded(cudaEventSynchronize(handle_));
}

void detail::Event::Precede(int devID, const Stream& stream) {
    const DeviceGuard guard(devID);
    CUstream_st* const waiting = stream.HandleFor(devID);
    const std::uint64_t id = gpu::StreamId(waiting);
    if (handle_ != nullptr && id != lastStreamId_)
        CheckCuda(cudaStreamWaitEvent(waiting, handle_, 0), "cudaStreamWaitEvent");
    lastStreamId_ = id;
}

#ifdef NVTX_VERSION
TraceRange::TraceRange(const char* name) noexcept { nvtxRangePushA(name); }
TraceRange::~TraceRange() { nvtxRangePop(); }
#else
TraceRange::TraceRange(const char* /*name*/) noexcept {}
TraceRange::~TraceRange() {}
#endif

}  // namespace kbest
