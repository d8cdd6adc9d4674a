#include <kbest/trace.h>

#include "gpu/backend.h"

namespace kbest {

TraceRange::TraceRange(const char* name) noexcept { gpu::PushRange(name); }

TraceRange::~TraceRange() { gpu::PopRange(); }

}  // namespace kbest
