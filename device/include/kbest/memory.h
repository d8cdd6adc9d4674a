// Copying and filling raw memory on any device, in stream order.
#pragma once

#include <kbest/export.h>
#include <kbest/stream.h>

#include <cstddef>

namespace KBEST_EXPORT kbest {

// Memory from no pool, aligned to 256 bytes. XMemFree waits for the GPU.
void* XMemAlloc(int devID, std::size_t bytes);
void XMemFree(int devID, void* p) noexcept;

// Copies between ranges that do not overlap. If one is on the host, the copy is done on return.
// A copy within or between GPUs is only enqueued. The stream may belong to either end's GPU.
void XMemCopy(void* dst, int dstDevID, const void* src, int srcDevID, std::size_t bytes,
              const Stream& stream = {});

// XMemCopy that never asks to wait: host memory must stay valid until the stream gets there.
void XMemCopyAsync(void* dst, int dstDevID, const void* src, int srcDevID, std::size_t bytes,
                   const Stream& stream = {});

// XMemCopy of `rows` runs of rowBytes, whose starts lie a pitch (at least rowBytes) apart.
void XMemCopy2D(void* dst, std::size_t dstPitch, int dstDevID, const void* src, std::size_t srcPitch,
                int srcDevID, std::size_t rowBytes, std::size_t rows, const Stream& stream = {});

// Sets every byte to `value`. On a GPU it is only enqueued.
void XMemSet(int devID, void* p, int value, std::size_t bytes, const Stream& stream = {});

// Writes `count` copies of the host's `item`, which is read before return. On a GPU it is only enqueued.
void XMemFill(int devID, void* p, const void* item, std::size_t itemBytes, std::size_t count,
              const Stream& stream = {});

}  // namespace kbest
