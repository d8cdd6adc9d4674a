// Memory pools for the host and the GPUs.
#pragma once

#include <kbest/export.h>
#include <kbest/stream.h>

#include <cstddef>
#include <cstdint>
#include <memory>

// Declared outside the exported namespace, so that a shared library hides their members.
namespace kbest::detail {
struct PoolBlock;
class BlockCache;
struct XMemState;
}  // namespace kbest::detail

namespace KBEST_EXPORT kbest {

using MTYPE = unsigned long long;

enum MEMPOOL_MODE {      // NOLINT: NiuTensor's names
    UNI_FREE = 0,        // Alloc cuts from an arena: Release does nothing, and Clear or BackToPin reclaims
    FREE_ON_THE_FLY = 1  // a released piece is used again
};

// Every piece from a pool starts at a multiple of this.
inline constexpr std::size_t kMemAlignment = 256;

struct XMemStats {
    std::size_t usedBytes = 0;  // handed out or held by a graph, after rounding
    std::size_t peakUsedBytes = 0;
    std::size_t reservedBytes = 0;  // used, or cached for later requests
    std::uint64_t allocations = 0;  // requests served
    std::uint64_t driverAllocations = 0;
    std::uint64_t driverFrees = 0;
};

// A thread-safe, stream-ordered pool that grows on demand. Its memory is not cleared.
//
// A piece belongs to the stream it was allocated on. It may be released while work on that stream still uses
// it, since only later work on that stream gets it again. Work on other streams must have finished first.
// A piece allocated during graph capture is kept until the graph is destroyed.
// A request for 0 bytes gives null. One that cannot be met throws OutOfMemory.
class XMem {
public:
    static constexpr MTYPE kDefaultBlockSize = MTYPE{256} << 20;
    static constexpr int kDefaultBlockNum = 1024;

    // A host pool in FREE_ON_THE_FLY mode.
    XMem();
    // An arena grows by blocks of up to blockSize bytes. blockNum and bufSize limit nothing here: see SetCap.
    explicit XMem(int myDevID, MEMPOOL_MODE myMode = UNI_FREE, MTYPE blockSize = kDefaultBlockSize,
                  int blockNum = kDefaultBlockNum, MTYPE bufSize = 0);
    ~XMem();
    XMem(const XMem&) = delete;
    XMem& operator=(const XMem&) = delete;

    // Starts afresh, as if destroyed and constructed. It is not thread-safe.
    void Initialize(int myDevID, MEMPOOL_MODE myMode, MTYPE blockSize = kDefaultBlockSize,
                    int blockNum = kDefaultBlockNum, MTYPE bufSize = 0);
    // Another handle to this pool, which stays usable after this object is destroyed.
    std::shared_ptr<XMem> Share() const;

    // A piece that its last owner releases, in either mode. It outlives Clear, BackToPin and this object.
    std::shared_ptr<void> AllocShared(MTYPE bytes, const Stream& stream = {});

    // A piece that lasts until Release, Clear, or the end of the pool. A devID must be the pool's.
    void* Alloc(MTYPE bytes, const Stream& stream = {});
    void* Alloc(int myDevID, MTYPE bytes);
    void Release(void* p);
    void Release(int myDevID, void* p, MTYPE bytes);
    // Does nothing if Clear was called since GetSignature gave `signature`.
    void Release(void* p, MTYPE bytes, MTYPE signature);
    MTYPE GetSignature() const;
    // Reclaims everything from Alloc.
    void Clear();
    // For an arena: BackToPin reclaims what Alloc gave since SetPin.
    void SetPin();
    void BackToPin();

    // The scratch stack, one for each thread and stream. Release in reverse order, with the same size.
    // `pitch` is the alignment, a power of two. A thread's stacks are released when it exits.
    void* AllocBuf(int myDevID, MTYPE bytes, int pitch = kMemAlignment, const Stream& stream = {});
    void ReleaseBuf(int myDevID, MTYPE bytes, int pitch = kMemAlignment, const Stream& stream = {});
    // These four act on all of the calling thread's stacks.
    MTYPE GetBufUsed() const;
    void SetPinBuf();
    void BackToPinBuf();
    void ClearBuf();
    // Clear and ClearBuf.
    void ClearAll();

    // For code written for NiuTensor. The first two are Alloc and Release. The others have nothing to do,
    // since the index of free pieces grows by itself and no two threads share a stack.
    void* AllocStandard(int myDevID, MTYPE bytes, bool /*rebuilt*/ = false) { return Alloc(myDevID, bytes); }
    void ReleaseStandard(int myDevID, void* p, MTYPE bytes) { Release(myDevID, p, bytes); }
    void SetIndex(long long /*nodes*/, MTYPE /*firstSize*/ = 256, int /*classes*/ = 20) {}
    void LockBuf() {}
    void UnlockBuf() {}

    // Limits the reserved bytes, counted in units of kMemAlignment. 0 removes the limit.
    void SetCap(MTYPE bytes);
    MTYPE GetCap() const;
    // Returns cached memory to the system until at most keepBytes of it is left. It waits for the GPU.
    void Trim(MTYPE keepBytes = 0);
    XMemStats GetStats() const;

    // For reading only.
    int devID = -1;
    MEMPOOL_MODE mode = FREE_ON_THE_FLY;

private:
    friend class Scratch;
    explicit XMem(std::shared_ptr<detail::XMemState> state);

    std::shared_ptr<detail::XMemState> state_;
};

// The type of GMems: a FREE_ON_THE_FLY pool for each device, made on first use and never destroyed.
class XMemManager {
public:
    XMem* GetMem(int devID) const;
};

inline constexpr XMemManager GMems{};  // NOLINT(readability-identifier-naming)

struct Context;

// Scratch memory for the work enqueued on one stream during this object's life: AllocBuf as RAII.
// It is aligned to kMemAlignment and not cleared. The stream must outlive it.
class Scratch {
public:
    Scratch(XMem& mem, std::size_t bytes, const Stream& stream = {});
    // Uses the context's scratch if it has one, and else its pool. Throws InvalidArgument, naming `caller`,
    // if the context's scratch is too small or misaligned. With 0 bytes it touches neither.
    Scratch(const Context& context, int devID, std::size_t bytes, const char* caller);
    ~Scratch();

    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    void* Data() const noexcept { return data_; }
    std::size_t Size() const noexcept { return size_; }

private:
    void* data_ = nullptr;
    std::size_t size_ = 0;
    detail::PoolBlock* block_ = nullptr;
    Stream stream_;
    std::shared_ptr<detail::BlockCache> cache_;
};

}  // namespace kbest
