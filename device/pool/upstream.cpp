#include "pool/upstream.h"

#include <kbest/xmem.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>

#include "gpu/backend.h"

namespace kbest::detail {
namespace {

constexpr std::size_t kHostCacheBudget = std::size_t{1} << 30;
constexpr std::size_t kGPUCacheShare = 16;

std::atomic<AllocationFilter> allocationFilter{nullptr};

// Huge pages are faster to fill and to stream from. The system is free to ignore the advice.
void AskForHugePages(void* block, std::size_t bytes) {
    constexpr std::uintptr_t kHugePageBytes = 2 << 20;
    if (bytes < 2 * kHugePageBytes) return;
    const std::uintptr_t lead = -reinterpret_cast<std::uintptr_t>(block) % kHugePageBytes;
    madvise(static_cast<char*>(block) + lead, (bytes - lead) / kHugePageBytes * kHugePageBytes,
            MADV_HUGEPAGE);
}

}  // namespace

void SetAllocationFilter(AllocationFilter filter) noexcept { allocationFilter = filter; }

void* Upstream::Allocate(std::size_t bytes) {
    if (const AllocationFilter admits = allocationFilter; admits != nullptr && !admits(bytes)) return nullptr;
    if (devID_ < 0) {
        void* p = nullptr;
        if (posix_memalign(&p, kMemAlignment, bytes) != 0) return nullptr;
        AskForHugePages(p, bytes);
        return p;
    }
    const DeviceGuard guard(devID_);
    return gpu::Allocate(bytes);
}

void Upstream::Free(void* p) noexcept {
    if (devID_ < 0) {
        std::free(p);
    } else {
        gpu::Free(devID_, p);
    }
}

void Upstream::OnGraphDestroyed(const Stream& stream, std::function<void()> done) {
    const DeviceGuard guard(devID_);
    gpu::OnGraphDestroyed(stream.Handle(), std::move(done));
}

std::size_t Upstream::CacheBudget() {
    return devID_ < 0 ? kHostCacheBudget : GDevs.GetGPU(devID_).memSize / kGPUCacheShare;
}

}  // namespace kbest::detail
