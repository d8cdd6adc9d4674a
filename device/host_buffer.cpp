#include <kbest/devices.h>
#include <kbest/error.h>
#include <kbest/host_buffer.h>
#include <kbest/memory.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <mutex>

#include "gpu/backend.h"

namespace kbest::detail {
namespace {

constexpr std::size_t kLeastPinnedBytes = 4096;
constexpr std::size_t kMostPinnedBytes = std::numeric_limits<std::size_t>::max() / 2;

// The pinned buffers that nobody uses. Their sizes are powers of two, so that few sizes serve all callers.
// Every GPU can reach each of them.
class IdleBuffers {
public:
    // Never destroyed: a buffer's last owner may let go after main.
    static IdleBuffers& Get() {
        static auto* const all = new IdleBuffers;
        return *all;
    }

    // Null if there is none of 2^exponent bytes.
    void* Take(int exponent) {
        const std::lock_guard lock(mutex_);
        void* const buffer = first_[exponent];
        if (buffer != nullptr) first_[exponent] = *static_cast<void**>(buffer);
        return buffer;
    }

    // An idle buffer holds the address of the next, so this allocates nothing.
    void Keep(int exponent, void* buffer) {
        const std::lock_guard lock(mutex_);
        *static_cast<void**>(buffer) = first_[exponent];
        first_[exponent] = buffer;
    }

private:
    std::mutex mutex_;
    std::array<void*, std::numeric_limits<std::size_t>::digits> first_{};
};

}  // namespace

std::shared_ptr<void> NewHostBuffer(int devID, std::size_t bytes) {
    GDevs.CheckDevice(devID, "NewHostBuffer");
    if (devID < 0) return {XMemAlloc(-1, std::max<std::size_t>(bytes, 1)), [](void* p) { XMemFree(-1, p); }};

    if (bytes > kMostPinnedBytes)
        throw OutOfMemory(MakeMessage("NewHostBuffer: the host has no room for ", bytes, " bytes"));
    const std::size_t size = std::bit_ceil(std::max(bytes, kLeastPinnedBytes));
    const int exponent = std::countr_zero(size);
    void* buffer = IdleBuffers::Get().Take(exponent);
    if (buffer == nullptr) {
        const DeviceGuard guard(devID);
        buffer = gpu::AllocateMappedHost(size);
    }
    return {buffer, [exponent](void* p) { IdleBuffers::Get().Keep(exponent, p); }};
}

}  // namespace kbest::detail
