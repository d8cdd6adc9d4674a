// The way that one call's bad data takes to its caller. A backend gets it from Stages::Faults().
#pragma once

#include <kbest/loop.h>

#include "core/fault_sink.h"
#include "core/stages.h"

namespace kbest {
struct XTensor;
}

namespace kbest::core {

// Leads to the call's status if it has one, and else to its GPU stream or to `onHost`.
FaultSink SinkFor(const Arguments& arguments, detail::FaultWords& onHost);

// Marks every row as good, if there is a status.
void ClearStatus(Stages& stages);
// Settles each row by whether its entry of `integers`, int32 or int64, is in [0, most].
void SettleByRange(Stages& stages, const XTensor& integers, std::int64_t most, Cause cause);

// The pass behind both of those. With no integers, every row is good.
struct RangeCheck {
    FaultSink sink;
    const void* integers = nullptr;
    bool is64 = false;
    std::int64_t most = 0;
    Cause cause = Cause::kNone;

    KBEST_HOST_DEVICE void operator()(const detail::Steps& at) const {
        const std::int64_t value = integers == nullptr ? 0
                                   : is64              ? static_cast<const std::int64_t*>(integers)[at.first]
                                                       : static_cast<const std::int32_t*>(integers)[at.first];
        sink.Settle(at.row, value >= 0 && value <= most ? Cause::kNone : cause);
    }
};

}  // namespace kbest::core
