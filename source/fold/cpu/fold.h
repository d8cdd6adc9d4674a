// Folds rows on the host, in the order that plan.h describes. An Op has:
//
//     Wide, State
//     State Identity()
//     void Add(State*, Tile<Wide>&, const Chunk&)    takes in each row of the chunk
//     void Merge(State&, const State& later)
//
// and, if it can take a segment of a contiguous row with no tile:
//
//     bool ReadsInPlace()
//     State OfSegment(const Row&, first, count)
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "fold/cpu/tile.h"

namespace kbest::fold::cpu {

// One for each row of a group.
template <class Op>
using States = std::array<typename Op::State, kMaxGroupRows>;

template <class Op>
States<Op> Identities(const Op& op) {
    States<Op> states;
    states.fill(op.Identity());
    return states;
}

// Calls visit(group, segment) for every segment, on the plan's threads.
template <class Visit>
void ShareSegments(const Plan& plan, const Visit& visit) {
    ForEachTask(plan, plan.groups * plan.segments,
                [&](std::int64_t i) { visit(i / plan.segments, i % plan.segments); });
}

template <class Op>
class Fold {
public:
    // Where the plan splits rows, this folds every segment, on all threads.
    Fold(const Op& op, const Plan& plan, const Table& input, void* scratch)
        : op_(op), plan_(plan), input_(input), stored_(static_cast<States<Op>*>(scratch)) {
        static_assert(sizeof(typename Op::State) <= kMaxStateBytes);
        if (!plan.isSplit) return;
        ShareSegments(plan, [&](std::int64_t group, std::int64_t segment) {
            Stored(group)[segment] = FoldSegment(group, segment);
        });
    }

    // The states of a group's segments, where the plan splits rows.
    [[nodiscard]] std::span<States<Op>> Stored(std::int64_t group) const {
        return {stored_ + group * plan_.segments, static_cast<std::size_t>(plan_.segments)};
    }

    void Merge(States<Op>& states, const States<Op>& later, std::int64_t group) const {
        for (int r = 0; r < plan_.RowsOf(group); ++r) op_.Merge(states[r], later[r]);
    }

    // The states of a group's whole rows.
    [[nodiscard]] States<Op> Totals(std::int64_t group) const {
        if (plan_.segments == 1) return FoldSegment(group, 0);
        States<Op> totals = Identities(op_);
        for (std::int64_t segment = 0; segment < plan_.segments; ++segment)
            Merge(totals, plan_.isSplit ? Stored(group)[segment] : FoldSegment(group, segment), group);
        return totals;
    }

private:
    [[nodiscard]] States<Op> FoldSegment(std::int64_t group, std::int64_t segment) const {
        States<Op> states = Identities(op_);
        if constexpr (requires { op_.ReadsInPlace(); }) {
            if (input_.strides.along == 1 && op_.ReadsInPlace()) {
                const std::int64_t first = segment * kSegmentItems;
                const auto count = static_cast<int>(std::min(kSegmentItems, plan_.n - first));
                for (int r = 0; r < plan_.RowsOf(group); ++r)
                    states[r] = op_.OfSegment(input_[group * plan_.groupRows + r], first, count);
                return states;
            }
        }
        ForEachChunk<typename Op::Wide>(plan_, input_, group, segment, [&](auto& tile, const Chunk& chunk) {
            op_.Add(states.data(), tile, chunk);
        });
        return states;
    }

    const Op& op_;
    const Plan& plan_;
    const Table& input_;
    States<Op>* stored_;
};

}  // namespace kbest::fold::cpu
