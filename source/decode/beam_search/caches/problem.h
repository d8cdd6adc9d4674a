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
    const int* parents = nullptr;   // null if nothing moves
    const int* moveFrom = nullptr;  // null if every position moves
    std::int64_t offset = 0;
    std::int64_t end = 0;

    // The beam's first position that moves, or `end`.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Begin(int beam) const {
        const int together = moveFrom != nullptr ? moveFrom[beam] : kNothingShared;
        if (parents[beam] == beam) return end;
        return together == kNothingShared ? 0 : offset + together;
    }
};

// The last step's moves, for caches of `count` groups of `beams` rows.
struct Moves {
    int sentences;
    int beams;
    const int* parents;  // this array and the six below belong to the search's State
    const int* moveFrom;
    const int* steps;
    const SentenceRules* rules;
    ReorderRecord* records;
    int* unreported;
    Flags* flags;

    std::int64_t count = 0;
    core::Table slots = {};    // absent if group i is sentence i
    core::Table offsets = {};  // absent for `offset`
    std::int64_t offset = 0;
    unsigned caches = 0;               // in the whole call
    std::uintptr_t lowestAddress = 0;  // of those caches, by which a repeated call is known

    [[nodiscard]] KBEST_HOST_DEVICE SentenceMoves Of(std::int64_t group, std::int64_t positions) const {
        const std::int64_t slot = SlotOf(group);
        if (slot < 0 || slot >= sentences) return {};
        const std::int64_t ahead = offsets.IsPresent() ? offsets(group).Index() : offset;
        // One offset for all sentences means that their prompts are padded to the longest.
        const int prompt = offsets.IsPresent() ? rules[slot].limits.promptLength : flags->longestPrompt;
        const int taken = steps[slot];
        if (!records[slot].HasMoves(taken)) return {};
        // Positions cannot be matched to steps if the offset leaves no room for the prompt, or if the cache
        // is too short and so a sliding window. Moving every position is right in any case.
        if (ahead < 0 || ahead < prompt - 1 || ahead > positions - taken)
            return {parents + slot * beams, nullptr, 0, positions};
        // A prompt's last word is the first step's input, so the prompt's length may be one too many.
        return {parents + slot * beams, moveFrom != nullptr ? moveFrom + slot * beams : nullptr,
                prompt > 0 && ahead == prompt ? ahead - 1 : ahead, ahead + taken};
    }

    // One thread calls it once for each group. It returns whether it reported a skipped or repeated call.
    KBEST_HOST_DEVICE bool RecordCall(std::int64_t group) const {
        const std::int64_t slot = SlotOf(group);
        if (slot < 0 || slot >= sentences) {
            // Nobody can tell whose rows a bad slot has, so it is reported for every sentence.
            for (int sentence = 0; slot != -1 && sentence < sentences; ++sentence)
                Report(sentence, core::Cause::kCacheSlot);
            return false;
        }
        // Other threads are reading movedAt, so the record is not written whole.
        const ReorderRecord before = records[slot];
        const std::uintptr_t rows = lowestAddress + group;
        const bool isFirst = before.sinceStep.calls == 0;
        if (isFirst) records[slot].firstCall = rows;
        records[slot].latestCall = rows;
        records[slot].sinceStep = {before.sinceStep.calls + 1, before.sinceStep.caches + caches};
        const bool isRepeated = before.HasMoves(steps[slot]) && !isFirst &&
                                (rows == before.firstCall || rows == before.latestCall);
        if (before.isReported || !(before.wasSkipped || isRepeated)) return false;
        records[slot].isReported = true;
        Report(slot, before.wasSkipped ? core::Cause::kReorderSkipped : core::Cause::kReorderRepeated);
        return true;
    }

private:
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t SlotOf(std::int64_t group) const {
        return slots.IsPresent() ? slots(group).Index() : group;
    }
    KBEST_HOST_DEVICE void Report(std::int64_t sentence, core::Cause cause) const {
        core::RaiseTo(unreported + sentence, static_cast<int>(cause));
        core::RaiseTo(&flags->mayHaveUnreported, 1);
    }
};

// A GPU's thread holds up to eight beams' units, and a block all beams'.
inline constexpr int kMostBeamsReorderedOnGpu = 2048;

// No cache is empty. The GPU's kernel also makes the calls of RecordCall.
void ReorderOnCpu(const Moves& moves, std::span<const Cache> caches);
void ReorderOnGpu(const core::Stages& stages, const Moves& moves, std::span<const Cache> caches);

}  // namespace kbest::search
