// The backend of a build without CUDA. It counts no GPUs, so device checks stop callers before the rest.
#include <kbest/error.h>
#include <kbest/event.h>
#include <kbest/trace.h>

#include "gpu/backend.h"

namespace kbest {
namespace gpu {
namespace {

constexpr const char* kNoCuda = "kbest was built without CUDA";

[[noreturn]] void Refuse() { throw InvalidArgument(kNoCuda); }

}  // namespace

std::string TakeError(int status) { return MakeMessage("CUDA error ", status); }

int CountDevices(std::string& whyNone) {
    whyNone = kNoCuda;
    return 0;
}
XDevice DescribeDevice(int) { Refuse(); }
int GetDevice() { Refuse(); }
void SetDevice(int) { Refuse(); }
void RestoreDevice(int) noexcept {}

void* Allocate(std::size_t) { Refuse(); }
void Free(int, void*) noexcept {}
void* AllocateMappedHost(std::size_t) { Refuse(); }

void Copy(void*, std::size_t, const void*, std::size_t, std::size_t, std::size_t, CUstream_st*) { Refuse(); }
void Set(void*, int, std::size_t, CUstream_st*) { Refuse(); }
void ZeroNow(void*, std::size_t) { Refuse(); }

CUstream_st* CreateStream() { Refuse(); }
void DestroyStream(CUstream_st*) noexcept {}
void Synchronize(CUstream_st*) { Refuse(); }
void WaitFor(int, CUstream_st*, int, CUstream_st*) { Refuse(); }
std::uint64_t StreamId(CUstream_st*) { Refuse(); }
std::uint64_t LegacyStreamId() { Refuse(); }
std::optional<std::uint64_t> CaptureId(CUstream_st*) { Refuse(); }

std::shared_ptr<CUgraphExec_st> Capture(CUstream_st*, const std::function<void()>&, std::size_t&) {
    Refuse();
}
std::shared_ptr<CUgraphExec_st> BuildChain(std::span<const detail::KernelCall>) { Refuse(); }
std::shared_ptr<CUgraphExec_st> Instantiate(CUgraph_st*) { Refuse(); }
void LaunchKernel(const detail::KernelCall&, CUstream_st*) { Refuse(); }
void LaunchGraph(CUgraphExec_st*, CUstream_st*) { Refuse(); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): the CUDA twin moves from it
void OnGraphDestroyed(CUstream_st*, std::function<void()>) { Refuse(); }

}  // namespace gpu

detail::Event::~Event() {}
bool detail::Event::Record(int, const Stream&) noexcept { return false; }
bool detail::Event::HasPassed() const noexcept { return true; }
void detail::Event::Wait() const noexcept {}
void detail::Event::Precede(int, const Stream&) { gpu::Refuse(); }

TraceRange::TraceRange(const char*) noexcept {}
TraceRange::~TraceRange() {}

}  // namespace kbest
