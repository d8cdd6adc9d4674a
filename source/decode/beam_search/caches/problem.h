// What ReorderCaches moves, in plain numbers that kernels can take.
#pragma once

#include <kbest/loop.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/fault_sink.h"
#include "core/stages.h"
#include "decode/beam_search/state/state.h"

namespace kbest::search {

// Where a cache's bytes lie. They move in units of 1 to 16 bytes, and all strides count bytes.
struct CacheLayout {
    int unit = 1;
    std::int64_t rowStride = 0;
    std::int64_t positionStride = 0;
    std::int64_t positions = 0;
    detail::Loop units;          // of one row and position, from the nearest neighbours to the farthest
    std::int64_t nearUnits = 1;  // how many of those lie closer together than two positions do

    bool operator==(const CacheLayout&) const = default;
};

struct Cache {
    std::byte* data;
    CacheLayout layout;
};

// The positions that one sentence's beams take from their parents.
struct SentenceMoves {
    core::Row parents;
    const int* moveFrom;  // null if every position moves
    std::int64_t offset;
    std::int64_t end;  // 0 if the rows belong to no sentence

    [[nodiscard]] KBEST_HOST_DEVICE int Parent(int beam) const {
        return static_cast<int>(parents.Index(beam));
    }

    // The beam's first position that moves, or `end`.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Begin(int beam) const {
        const int together = moveFrom != nullptr ? moveFrom[beam] : kNothingShared;
        if (Parent(beam) == beam) return end;
        return together == kNothingShared ? 0 : offset + together;
    }
};

// The last step's moves, for caches of `count` groups of `beams` rows.
struct Moves {
    core::Row parents;
    const int* moveFrom;
    const int* steps;
    int sentences;
    int beams;
    std::int64_t count;
    core::Table slots;    // absent if group i is sentence i
    core::Table offsets;  // absent for `offset`
    std::int64_t offset;
    int* unreported;  // these two as in State
    Flags* flags;

    // Nobody can tell whose rows a bad slot has, so every sentence hears of it.
    KBEST_HOST_DEVICE void ReportBadSlot() const {
        for (int sentence = 0; sentence < sentences; ++sentence)
            core::RaiseTo(unreported + sentence, static_cast<int>(core::Cause::kCacheSlot));
        core::RaiseTo(&flags->mayHaveUnreported, 1);
    }

    [[nodiscard]] KBEST_HOST_DEVICE SentenceMoves Of(std::int64_t group, std::int64_t positions) const {
        const std::int64_t slot = slots.IsPresent() ? slots(group).Index() : group;
        if (slot < 0 || slot >= sentences) {
            if (slot != -1) ReportBadSlot();
            return {{}, nullptr, 0, 0};
        }
        const core::Row own{parents.data, slot * beams, 1, parents.type};
        const std::int64_t ahead = offsets.IsPresent() ? offsets(group).Index() : offset;
        // A cache that is too short is a sliding window, whose positions do not stand for steps.
        if (ahead < 0 || ahead > positions - steps[slot]) return {own, nullptr, 0, positions};
        return {own, moveFrom != nullptr ? moveFrom + slot * beams : nullptr, ahead, ahead + steps[slot]};
    }
};

// A GPU's thread holds up to eight beams' units, and a block all beams'.
inline constexpr int kMostBeamsReorderedOnGpu = 2048;

// No cache is empty.
void ReorderOnCpu(core::Stages& stages, const Moves& moves, std::span<const Cache> caches);
void ReorderOnGpu(const core::Stages& stages, const Moves& moves, std::span<const Cache> caches);

}  // namespace kbest::search
