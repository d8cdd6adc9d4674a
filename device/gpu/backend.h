// Every CUDA call of this layer. A build links cuda_backend.cpp and kernel_chain.cu, or absent_backend.cpp.
// Those also define Event and TraceRange, which are nothing but such calls.
// Functions with no devID act on the current device. The noexcept ones do nothing once the process exits.
#pragma once

#include <kbest/devices.h>
#include <kbest/recording.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

struct CUstream_st;
struct CUgraph_st;
struct CUgraphExec_st;

namespace kbest::gpu {

// The values of cudaStreamLegacy and cudaStreamPerThread.
inline bool IsLegacyAlias(CUstream_st* stream) { return reinterpret_cast<std::uintptr_t>(stream) == 1; }
inline bool IsPerThreadAlias(CUstream_st* stream) { return reinterpret_cast<std::uintptr_t>(stream) == 2; }

// Describes a cudaError_t, and clears CUDA's last error.
std::string TakeError(int status);

// Gives 0, and the reason, when there is no usable GPU.
int CountDevices(std::string& whyNone);
XDevice DescribeDevice(int devID);
int GetDevice();
void SetDevice(int devID);
void RestoreDevice(int devID) noexcept;

// These three are safe while any stream is capturing. Allocate gives null when the GPU is full.
// Free first waits for the legacy default stream.
void* Allocate(std::size_t bytes);
void Free(int devID, void* p) noexcept;
void* AllocateMappedHost(std::size_t bytes);

void Copy(void* dst, std::size_t dstPitch, const void* src, std::size_t srcPitch, std::size_t rowBytes,
          std::size_t rows, CUstream_st* stream);
void Set(void* p, int value, std::size_t bytes, CUstream_st* stream);
// Done on return, and safe while any stream is capturing.
void ZeroNow(void* p, std::size_t bytes);

CUstream_st* CreateStream();
void DestroyStream(CUstream_st* stream) noexcept;
void Synchronize(CUstream_st* stream);
void WaitFor(int devID, CUstream_st* stream, int otherDevID, CUstream_st* other);
// Unlike a handle, an id is never used twice. The stream must not be capturing.
std::uint64_t StreamId(CUstream_st* stream);
// 0 while a capture bars the legacy default stream from use.
std::uint64_t LegacyStreamId();
std::optional<std::uint64_t> CaptureId(CUstream_st* stream);

// The graph of what `enqueue` puts on `stream`. If that throws, the capture is ended.
std::shared_ptr<CUgraphExec_st> Capture(CUstream_st* stream, const std::function<void()>& enqueue,
                                        std::size_t& nodeCount);
// The graph of kernels that run one after another. It is built node by node, with no capture.
std::shared_ptr<CUgraphExec_st> BuildChain(std::span<const detail::KernelCall> calls);
std::shared_ptr<CUgraphExec_st> Instantiate(CUgraph_st* graph);
void LaunchKernel(const detail::KernelCall& call, CUstream_st* stream);
void LaunchGraph(CUgraphExec_st* graph, CUstream_st* stream);
// Calls `done` once the graph that `stream` is capturing, its copies and their launches are all gone.
// It runs, and is destroyed, on a thread that must not call CUDA.
void OnGraphDestroyed(CUstream_st* stream, std::function<void()> done);

}  // namespace kbest::gpu
