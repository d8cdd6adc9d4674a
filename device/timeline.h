// Tells streams apart, which their handles do not: CUDA gives a destroyed stream's handle to the next one,
// and one alias stands for a different stream in each thread or context.
#pragma once

#include <kbest/stream.h>

#include <compare>
#include <cstdint>

namespace kbest::detail {

// A sequence of work that runs in order, so that memory can pass along it with no waiting.
struct Timeline {
    enum Kind : std::uint8_t {
        kIdle,  // no work is pending: the host, or memory whose stream or graph has finished with it
        kLegacy,
        kStream,
        kCapture
    };
    Kind kind = kIdle;
    // No two live streams have the same place. So a stream is gone once another id is seen in its place.
    std::uintptr_t place = 0;
    std::uint64_t id = 0;  // of the stream or the capture, and never used twice

    auto operator<=>(const Timeline&) const = default;
};

// Where work that is given to `stream` on devID goes now.
Timeline TimelineOf(int devID, const Stream& stream);

}  // namespace kbest::detail
