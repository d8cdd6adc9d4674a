// A step's part in ReorderCaches: it records which rows of a sentence's caches must move, and notices if the
// last step's moves were never made.
#pragma once

#include "core/fault_sink.h"
#include "decode/beam_search/state/state.h"

namespace kbest::search {

template <class Team>
class CacheTracker : Sentence {
public:
    KBEST_HOST_DEVICE explicit CacheTracker(const Sentence& sentence) : Sentence(sentence) {}

    [[nodiscard]] KBEST_HOST_DEVICE ReorderRecord Record() const {
        return IsOn() ? s.reorders[number] : ReorderRecord{};
    }

    KBEST_HOST_DEVICE void Start() const {
        if (!IsOn()) return;
        if (s.shared != nullptr)
            Team::ForEach(s.beams * s.beams, [&](int pair) { Shared(0)[pair] = kNothingShared; });
        if (!Team::IsLeader()) return;
        s.reorders[number] = {};
        if (limits.promptLength > 0) core::RaiseTo(&s.flags->longestPrompt, limits.promptLength);
    }

    // Ends the calls that belong to the last step. If there were none and the sentence waits, its moves stay
    // due. A caller may regroup its caches or vary their number, so only a change in both the number of calls
    // and the number of caches shows that one call of several was skipped or repeated.
    // `before` and `steps` are as the step found them. The leader calls this last, where nothing waits for
    // it.
    KBEST_HOST_DEVICE void EndCalls(const ReorderRecord& before, int steps, bool tookStep) const {
        if (!IsOn()) return;
        ReorderRecord& record = s.reorders[number];
        const auto [calls, caches] = before.sinceStep;
        if (calls == 0 && !tookStep) return;
        if (before.HasMoves(steps)) {
            const bool isUnusual = calls != before.usual.calls && caches != before.usual.caches;
            if (calls == 0 || (before.usual.calls > 0 && isUnusual)) record.wasSkipped = true;
            record.usual = before.sinceStep;
        }
        record.sinceStep = {};
        if (!tookStep) record.movedAt = 0;
    }

    // For each beam of the step to `length` words.
    KBEST_HOST_DEVICE void RecordParent(int length, int beam, int parent) const {
        if (!IsOn()) return;
        s.moveParents[firstRow + beam] = parent;
        if (parent != beam) s.reorders[number].movedAt = length;
    }

    // Children of one parent share every step so far, and any others share what their parents did.
    KBEST_HOST_DEVICE void UpdateSharedSteps(int length, int live) const {
        if (s.shared == nullptr) return;
        const int* const before = Shared(length - 1);
        Team::ForEach(s.beams, s.beams, [&](int a, int b) {
            int together = kNothingShared;
            if (a < live && b < live) {
                const int first = Backpointers(length)[a].parent;
                const int second = Backpointers(length)[b].parent;
                together = first == second ? length : before[first * s.beams + second];
                if (a == b) s.moveFrom[firstRow + a] = before[a * s.beams + first];
            }
            Shared(length)[a * s.beams + b] = together;
        });
    }

private:
    [[nodiscard]] KBEST_HOST_DEVICE bool IsOn() const { return s.reorders != nullptr; }

    [[nodiscard]] KBEST_HOST_DEVICE int* Shared(int length) const {
        return s.shared + (std::int64_t{length % 2} * s.sentences + number) * s.beams * s.beams;
    }
};

}  // namespace kbest::search
