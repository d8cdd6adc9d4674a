// From a caller's offsets, lengths, ancestry and buckets to spans that the backends can trust, on either
// device.
#pragma once

#include "core/fault_sink.h"
#include "layers/attention/stage.h"

namespace kbest::attention {

// The only task copies the buckets as ints within the tables, by core::ForEachTeam.
struct CopyBuckets {
    core::Row given;
    int count;
    std::int64_t tableRows;
    int* buckets;
    int* areGood;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t /*task*/) const {
        if (Team::IsLeader()) *areGood = 1;
        Team::Sync();
        Team::ForEach(count, [&](int i) {
            const std::int64_t bucket = given.Index(i);
            const bool isGood = bucket >= 0 && bucket < tableRows;
            buckets[i] = isGood ? static_cast<int>(bucket) : 0;
            if (!isGood) Team::Lower(areGood, 0);
        });
    }
};

// The packed queries or keys of all sequences.
struct Packing {
    core::Row offsets;
    std::int64_t tokens;
    std::int64_t longest;

    [[nodiscard]] KBEST_HOST_DEVICE bool IsGood(std::int64_t sequence) const {
        const std::int64_t first = offsets.Index(sequence);
        const std::int64_t end = offsets.Index(sequence + 1);
        return first >= 0 && first <= end && end <= tokens && end - first <= longest;
    }
};

// Settles a sequence's status and marks its queries as its own, by core::ForEachTeam. A search among the
// offsets would need no marks, but one bad offset would then mislead good sequences.
struct ClaimQueries {
    Packing queries;
    Packing keys;
    const int* areBucketsGood;  // null with no buckets
    int* owners;                // for each query, its sequence + 1. They start at 0
    core::FaultSink sink;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sequence) const {
        using core::Cause;
        Cause cause = keys.IsGood(sequence) ? Cause::kNone : Cause::kKeyOffsets;
        if (!queries.IsGood(sequence)) cause = Cause::kOffsets;
        if (areBucketsGood != nullptr && *areBucketsGood == 0) cause = Cause::kAttentionBucket;
        if (Team::IsLeader()) sink.Settle(sequence, cause);
        if (cause != Cause::kNone) return;
        const std::int64_t first = queries.offsets.Index(sequence);
        Team::ForEach(static_cast<int>(queries.offsets.Index(sequence + 1) - first),
                      [&](int i) { core::RaiseTo(owners + first + i, static_cast<int>(sequence) + 1); });
    }
};

// Gives each query the span of its sequence, by core::ForEach.
struct SpanOfQuery {
    core::Row offsets;
    core::Row keyOffsets;
    const int* owners;
    std::int64_t positionStride;
    bool isCausal;
    Span* spans;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t /*item*/) const {
        Span span;
        if (const int sequence = owners[row] - 1; sequence >= 0) {
            const std::int64_t first = keyOffsets.Index(sequence);
            const auto keys = static_cast<int>(keyOffsets.Index(sequence + 1) - first);
            span.start = first * positionStride;
            span.position = keys - static_cast<int>(offsets.Index(sequence + 1) - row);
            span.count = !isCausal ? keys : span.position < 0 ? 0 : span.position + 1;
        }
        spans[row] = span;
    }
};

// Settles a sentence's status and gives its beams their spans, by core::ForEachTeam.
struct SpansOfStep {
    core::Row lengths;
    core::Table givenAncestry;  // may be absent
    int beams;
    int positions;
    std::int64_t sentenceStride;
    const int* areBucketsGood;  // null with no buckets
    int* ancestry;              // [sentences, beams, positions]
    int* isAncestryGood;        // for each sentence
    Span* spans;
    core::FaultSink sink;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t sentence) const {
        using core::Cause;
        const std::int64_t length = lengths.Index(sentence);
        Cause cause = length >= -1 && length < positions ? Cause::kNone : Cause::kCacheLength;
        const int count = cause == Cause::kNone ? static_cast<int>(length) + 1 : 0;
        if (areBucketsGood != nullptr && *areBucketsGood == 0) cause = Cause::kStepBucket;
        if (givenAncestry.IsPresent() && !CopyAncestry<Team>(sentence, count)) cause = Cause::kAncestor;
        if (Team::IsLeader()) sink.Settle(sentence, cause);

        Team::ForEach(beams, [&](int beam) {
            Span span;
            if (cause == Cause::kNone && count > 0) {
                span.start = sentence * sentenceStride;
                span.ancestry = givenAncestry.IsPresent() ? AncestryOf(sentence, beam) : nullptr;
                span.count = count;
                span.position = count - 1;
                span.beam = beam;
            }
            spans[sentence * beams + beam] = span;
        });
    }

private:
    [[nodiscard]] KBEST_HOST_DEVICE int* AncestryOf(std::int64_t sentence, int beam) const {
        return ancestry + (sentence * beams + beam) * positions;
    }

    // Returns whether every ancestor is a beam. At the new position, each beam is its own.
    template <class Team>
    [[nodiscard]] KBEST_HOST_DEVICE bool CopyAncestry(std::int64_t sentence, int count) const {
        if (Team::IsLeader()) isAncestryGood[sentence] = 1;
        Team::Sync();
        Team::ForEach(beams, count, [&](int beam, int position) {
            const std::int64_t ancestor =
                position == count - 1 ? beam : givenAncestry(sentence, beam).Index(position);
            if (ancestor < 0 || ancestor >= beams) Team::Lower(isAncestryGood + sentence, 0);
            AncestryOf(sentence, beam)[position] = static_cast<int>(ancestor);
        });
        Team::Sync();
        return isAncestryGood[sentence] != 0;
    }
};

}  // namespace kbest::attention
