#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/recording.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "device_name.h"
#include "gpu/backend.h"
#include "pool/upstream.h"

namespace kbest {
namespace {

template <class Pointer>
struct CopyEnd {
    Pointer data;
    std::size_t pitch;
    int devID;
};

void CheckRange(const char* caller, const void* p, int devID) {
    GDevs.CheckDevice(devID, caller);
    if (p == nullptr)
        throw InvalidArgument(MakeMessage(caller, ": the pointer is null but the size is not 0"));
}

void CopyRows(CopyEnd<void*> dst, CopyEnd<const void*> src, std::size_t rowBytes, std::size_t rows,
              const Stream& stream, bool waitForHost) {
    if (rowBytes == 0 || rows == 0) return;
    CheckRange("XMemCopy", dst.data, dst.devID);
    CheckRange("XMemCopy", src.data, src.devID);
    if (dst.devID < 0 && src.devID < 0) {
        for (std::size_t row = 0; row < rows; ++row) {
            std::memcpy(static_cast<char*>(dst.data) + row * dst.pitch,
                        static_cast<const char*>(src.data) + row * src.pitch, rowBytes);
        }
        return;
    }

    const bool onSource = src.devID >= 0 && (dst.devID < 0 || stream.DevID() == src.devID);
    const int devID = onSource ? src.devID : dst.devID;
    const int otherDevID = onSource ? dst.devID : src.devID;
    const Stream queue = Stream::Borrow(devID, stream.HandleFor(devID));
    const bool wait = waitForHost && otherDevID < 0;
    if (wait && queue.IsCapturing()) {
        throw InvalidArgument(
            "XMemCopy: a copy to or from the host waits, but the stream is capturing a graph");
    }
    if (wait && detail::Recorder::Of(queue.Handle()) != nullptr)
        throw InvalidArgument("XMemCopy: a copy to or from the host waits, but the stream is being recorded");
    // Each GPU has its own default stream, and a copy between two is ordered with both.
    const bool bothDefaults = queue.Handle() == nullptr && otherDevID >= 0 && otherDevID != devID;

    const DeviceGuard guard(devID);
    detail::EnqueueOrRecord(queue.Handle(), [=] {
        if (bothDefaults) queue.WaitFor(Stream::Borrow(otherDevID, nullptr));
        gpu::Copy(dst.data, dst.pitch, src.data, src.pitch, rowBytes, rows, queue.Handle());
        if (bothDefaults) Stream::Borrow(otherDevID, nullptr).WaitFor(queue);
    });
    if (wait) gpu::Synchronize(queue.Handle());
}

}  // namespace

void* XMemAlloc(int devID, std::size_t bytes) {
    GDevs.CheckDevice(devID, "XMemAlloc");
    if (bytes == 0) return nullptr;
    if (void* const p = detail::Upstream(devID).Allocate(bytes)) return p;
    throw OutOfMemory(
        MakeMessage("XMemAlloc: ", detail::DeviceName(devID), " has no room for ", bytes, " bytes"));
}

void XMemFree(int devID, void* p) noexcept {
    if (p != nullptr) detail::Upstream(devID).Free(p);
}

void XMemCopy(void* dst, int dstDevID, const void* src, int srcDevID, std::size_t bytes,
              const Stream& stream) {
    CopyRows({dst, bytes, dstDevID}, {src, bytes, srcDevID}, bytes, 1, stream, true);
}

void XMemCopyAsync(void* dst, int dstDevID, const void* src, int srcDevID, std::size_t bytes,
                   const Stream& stream) {
    CopyRows({dst, bytes, dstDevID}, {src, bytes, srcDevID}, bytes, 1, stream, false);
}

void XMemCopy2D(void* dst, std::size_t dstPitch, int dstDevID, const void* src, std::size_t srcPitch,
                int srcDevID, std::size_t rowBytes, std::size_t rows, const Stream& stream) {
    const std::size_t pitch = std::min(dstPitch, srcPitch);
    if (rows > 1 && pitch < rowBytes) {
        throw InvalidArgument(
            MakeMessage("XMemCopy2D: a pitch is ", pitch, " but a row has ", rowBytes, " bytes"));
    }
    CopyRows({dst, dstPitch, dstDevID}, {src, srcPitch, srcDevID}, rowBytes, rows, stream, true);
}

void XMemSet(int devID, void* p, int value, std::size_t bytes, const Stream& stream) {
    if (bytes == 0) return;
    CheckRange("XMemSet", p, devID);
    if (devID < 0) {
        std::memset(p, value, bytes);
        return;
    }
    const DeviceGuard guard(devID);
    CUstream_st* const handle = stream.HandleFor(devID);
    detail::EnqueueOrRecord(handle, [=] { gpu::Set(p, value, bytes, handle); });
}

void XMemFill(int devID, void* p, const void* item, std::size_t itemBytes, std::size_t count,
              const Stream& stream) {
    if (itemBytes == 0 || count == 0) return;
    CheckRange("XMemFill", p, devID);
    CheckRange("XMemFill", item, -1);
    if (count > std::numeric_limits<std::size_t>::max() / itemBytes) {
        throw InvalidArgument(
            MakeMessage("XMemFill: ", count, " items of ", itemBytes, " bytes overflow a size"));
    }
    const std::size_t bytes = itemBytes * count;
    const auto* const pattern = static_cast<const unsigned char*>(item);
    if (std::equal(pattern + 1, pattern + itemBytes, pattern)) {
        XMemSet(devID, p, pattern[0], bytes, stream);
        return;
    }
    // Set the first item by value, so that a graph holds no host pointer, then double what is filled.
    auto* const out = static_cast<char*>(p);
    for (std::size_t i = 0; i < itemBytes; ++i) XMemSet(devID, out + i, pattern[i], 1, stream);
    for (std::size_t filled = itemBytes; filled < bytes; filled *= 2) {
        XMemCopyAsync(out + filled, devID, out, devID, std::min(filled, bytes - filled), stream);
    }
}

}  // namespace kbest
