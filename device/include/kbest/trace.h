// Named ranges on a profiler's timeline.
#pragma once

#include <kbest/export.h>

namespace KBEST_EXPORT kbest {

// An NVTX range that lasts as long as this object. It does nothing unless a profiler is attached.
class TraceRange {
public:
    explicit TraceRange(const char* name) noexcept;
    ~TraceRange();

    TraceRange(const TraceRange&) = delete;
    TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace kbest
