// How a backend reports bad data, on the host or in a kernel.
#pragma once

#include <kbest/fault_record.h>
#include <kbest/host_device.h>

#include <atomic>
#include <cstdint>

namespace kbest::core {

inline constexpr int kCausesPerKind = 16;
inline constexpr int kCauseBits = 7;

// An operator's argument, and what was wrong with it. Of two in one row, the later in this list is reported.
enum class Cause : std::uint8_t {
    kNone = 0,
    kTopKLength = kFaultRowLength * kCausesPerKind,
    kKeyOffsets,
    kOffsets,
    kCacheLength,

    kGatherIndex = kFaultIndex * kCausesPerKind,
    kShardIndex,
    kForcedWord,
    kRepeatedWord,
    kBannedWord,
    kSampleRepeatedWord,
    kSampleBannedWord,
    kShortlistWord,
    kSearchSlot,
    kCacheSlot,
    kEmbedPosition,
    kEmbedToken,
    kAttentionBucket,
    kStepBucket,
    kAncestor,

    kBeamScore = kFaultScore * kCausesPerKind,
    kBeamLogit,
    kSearchLogit,
    kSampleLogit,

    kMinP = kFaultSetting * kCausesPerKind,
    kTopP,
    kTopK,
    kTemperature,
    kEpsilon,
    kRepetitionPenalty,
    kPresencePenalty,
    kFrequencyPenalty,
    kSearchAddition,
    kReorderSkipped,
    kReorderRepeated
};

KBEST_HOST_DEVICE constexpr FaultKind KindOf(Cause cause) {
    return static_cast<FaultKind>(static_cast<int>(cause) / kCausesPerKind);
}

static_assert(KindOf(Cause::kAncestor) == kFaultIndex, "a kind has room for only kCausesPerKind causes");

// Never 0, and greatest for the fault that is to be reported. A row is below 2^57.
KBEST_HOST_DEVICE constexpr unsigned long long FaultCode(std::int64_t row, Cause cause) {
    return ~static_cast<unsigned long long>(row) << kCauseBits | static_cast<unsigned>(cause);
}

// The exception for a code.
BadData DecodeFault(unsigned long long code);

// Atomic: any thread of a call may report any row.
template <class T>
KBEST_HOST_DEVICE void RaiseTo(T* target, T value) {
#ifdef __CUDA_ARCH__
    // A call whose data is all bad would otherwise queue a million atomics on one address.
    if (*static_cast<volatile T*>(target) < value) atomicMax(target, value);
#else
    const std::atomic_ref<T> shared(*target);
    for (T seen = shared.load(); seen < value && !shared.compare_exchange_weak(seen, value);) {
    }
#endif
}

struct FaultSink {
    // The caller's status, if there is one. An int64 entry is two of these ints, and the low one is first.
    int* status = nullptr;
    std::int64_t statusStride = 0;
    bool statusIs64 = false;

    // Otherwise: a stream's record, or on the host words of the call's own.
    detail::FaultRecord record = {};
    detail::FaultDecoder decoder = nullptr;
    unsigned long long call = 0;

    // For a status that was cleared before.
    KBEST_HOST_DEVICE void Report(std::int64_t row, Cause cause) const {
        if (status != nullptr) return RaiseTo<int>(status + row * statusStride, KindOf(cause));
        if (record.words == nullptr) return;  // a sink that leads nowhere
#ifdef __CUDA_ARCH__
        const detail::FaultRecord to =
            record.words->forward.words != nullptr ? record.words->forward : record;
        unsigned long long owner = *static_cast<volatile unsigned long long*>(&to.words->call);
        if (owner == 0) owner = atomicCAS(&to.words->call, 0, call);
        if (owner == 0 || owner == call) RaiseTo(&to.words->fault, FaultCode(row, cause));
        if (owner != 0) return;
        __threadfence_system();  // a host that sees the decoder must find a fault
        *to.decoder = decoder;
#else
        RaiseTo(&record.words->fault, FaultCode(row, cause));
#endif
    }

    // For an operator in which one thread decides each row, good or bad. The status needs no clearing then.
    KBEST_HOST_DEVICE void Settle(std::int64_t row, Cause cause) const {
        if (status != nullptr) {
            status[row * statusStride] = KindOf(cause);
            if (statusIs64) status[row * statusStride + 1] = 0;
        } else if (cause != Cause::kNone) {
            Report(row, cause);
        }
    }
};

}  // namespace kbest::core
