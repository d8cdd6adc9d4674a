// A checked Gather call as plain numbers and pointers.
#pragma once

#include <kbest/host_device.h>
#include <kbest/loop.h>
#include <kbest/stream.h>

#include <cstdint>

#include "core/fault_sink.h"

namespace kbest::gather {

// What becomes of an entry of the index that is outside its axis.
struct OnBadIndex {
    core::FaultSink faults = {};
    std::uint8_t filler = 0;  // each byte of its items
};

// The loop walks the source, the index and the output. It does not move along the source's picked axis.
// Its rows are the entries of the index.
struct Picks {
    const void* source = nullptr;  // null if n is 0
    const void* index = nullptr;
    void* output = nullptr;
    int unitSize = 0;
    bool indexIs64 = false;
    std::int64_t n = 0;       // the size of the picked axis
    std::int64_t stride = 0;  // and its stride
    OnBadIndex onBadIndex = {};

    // Moves `at.first` to the item that the index names. If there is none, reports that and returns false.
    KBEST_HOST_DEVICE bool Follow(detail::Steps& at) const {
        const std::int64_t entry = indexIs64 ? static_cast<const std::int64_t*>(index)[at.second]
                                             : static_cast<const std::int32_t*>(index)[at.second];
        if (entry < 0 || entry >= n) [[unlikely]] {
            onBadIndex.faults.Report(at.row, core::Cause::kGatherIndex);
            return false;
        }
        at.first += entry * stride;
        return true;
    }
};

void RunCpu(const detail::Loop& loop, const Picks& picks);
void RunCuda(detail::Loop loop, const Picks& picks, CUstream_st* stream);

}  // namespace kbest::gather
