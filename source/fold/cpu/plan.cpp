#include "fold/cpu/plan.h"

#include <algorithm>

#include "core/math/integer.h"
#include "core/threads.h"

namespace kbest::fold::cpu {

Plan MakePlan(const Table& input) {
    Plan plan{.rows = input.RowCount(), .n = input.length};
    plan.groupRows = input.IsColumnar() || input.length <= kChunkItems ? kMaxGroupRows : 1;
    if (plan.IsShort()) plan.groupRows = kShortGroupRows;
    plan.groups = math::CeilDiv(input.RowCount(), plan.groupRows);
    plan.segments = math::CeilDiv(input.length, kSegmentItems);

    // A thread is worth waking for about a segment of work.
    const std::int64_t worthwhile =
        std::min(input.RowCount() * input.length / kSegmentItems, plan.groups * plan.segments);
    plan.threads = core::ThreadsFor(worthwhile);
    // Whole rows stay in their thread's cache between two passes, so they are split only to even out the
    // work.
    plan.isSplit = plan.segments > 1 && plan.groups < 4 * plan.threads && plan.groups % plan.threads != 0;
    if (plan.isSplit) plan.scratchBytes = plan.groups * plan.segments * kMaxGroupRows * kMaxStateBytes;
    return plan;
}

void RunTasks(const Plan& plan, std::int64_t count, const std::function<void(std::int64_t)>& task) {
    core::ParallelFor(plan.threads, count, task);
}

}  // namespace kbest::fold::cpu
