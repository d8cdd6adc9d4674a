// Where a GPU call that cannot wait leaves word of bad data, for its stream's next Synchronize.
#pragma once

#include <kbest/error.h>
#include <kbest/export.h>
#include <kbest/stream.h>

#include <cstdint>

namespace KBEST_EXPORT kbest {
namespace detail {

struct FaultWords;
using FaultDecoder = BadData (*)(unsigned long long fault);

// Kernels agree on the words with atomics, which are quick only in the GPU's memory. Then one of them stores
// the decoder, which lies in the host's, so that a Synchronize with nothing to report copies nothing.
struct FaultRecord {
    FaultWords* words = nullptr;
    FaultDecoder* decoder = nullptr;
};

// All 0 at first.
struct FaultWords {
    unsigned long long call = 0;   // the first call that met a fault
    unsigned long long fault = 0;  // that call's first, in the operators' own code
    FaultRecord forward = {};      // if set, the record that takes this one's faults
};

// The record of a stream on GPU devID or, while that is capturing, of the graph.
FaultRecord FaultRecordOf(int devID, const Stream& stream);

// A graph's record is read with that of the stream that captured it. A host that hides that stream from its
// users, as PyTorch does, needs kAll.
enum class WhichGraphs : std::uint8_t { kOfTheStream, kAll };

// For a GPU's stream that has just been waited for: clears its records, and throws if one held a fault.
void ThrowRecordedFault(const Stream& stream, WhichGraphs graphs = WhichGraphs::kOfTheStream);

// For the launches that follow on `stream`: the records of this capture pass their faults to the stream's.
void ForwardGraphFaults(std::uint64_t capture, int devID, const Stream& stream);

}  // namespace detail
}  // namespace kbest
