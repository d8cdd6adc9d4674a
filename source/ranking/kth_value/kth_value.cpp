// KthValue: the worst of TopK's k.
#include <kbest/kth_value.h>

#include "core/for_each.h"
#include "core/rows.h"
#include "ranking/steps.h"
#include "topk/stage.h"

namespace kbest {
namespace ranking {
namespace {

using core::Stages;
using enum core::Slot;

// Up to this k, sorting the winners is cheaper than three more passes over them.
constexpr std::int64_t kMaxSortedK = 1024;

// The position of each row's k-th best item.
Table FindKth(Stages& stages, const Table& input, std::int64_t k, bool largest) {
    const Table best = stages.NewTable(input, k, input.type);
    const Table positions = stages.NewTable(input, k, X_INT);
    const bool sorted = k <= kMaxSortedK;
    topk::Select(stages,
                 {.input = input, .values = best, .index = positions, .largest = largest, .sorted = sorted});
    if (sorted) return positions.Slice(k - 1, 1);

    // Among the winners with the worst value, it is the one with the highest position.
    const Table worst = stages.NewTable(input, 1, input.type);
    const Table last = stages.NewTable(input, 1, X_INT);
    topk::Select(stages, {.input = best, .values = worst, .largest = !largest});
    core::ForEach(stages, best, KeepTies{best, worst, positions});
    topk::Select(stages, {.input = positions, .values = last});
    return last;
}

void Run(const XTensor* a, core::Target b, core::Target index, int dim, std::int64_t k,
         const KthValueOptions& options) {
    core::Call call("KthValue", a, dim, options.context);
    call.RequireK(k, 1);
    call.WriteSelection(b, index, core::OnePerRow(options.keepDim), options.indexType);
    core::RunRows(call, [&](Stages& stages, const core::Rows& rows) {
        const Table kth = FindKth(stages, rows[kInput], k, options.largest);
        core::ForEach(
            stages, kth,
            WriteItems{
                .input = rows[kInput], .positions = kth, .values = rows[kOutput], .index = rows[kIndex]});
    });
}

}  // namespace
}  // namespace ranking

void _KthValue(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
               const KthValueOptions& options) {
    ranking::Run(a, b, index, dim, k, options);
}

void KthValue(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
              const KthValueOptions& options) {
    ranking::Run(a.tensor, b.tensor, index.tensor, dim, k, options);
}

void KthValue(InputTensor a, OutputTensor b, int dim, std::int64_t k, const KthValueOptions& options) {
    ranking::Run(a.tensor, b.tensor, nullptr, dim, k, options);
}

KthValueResult KthValue(InputTensor a, int dim, std::int64_t k, const KthValueOptions& options) {
    KthValueResult result;
    ranking::Run(a.tensor, core::New(result.values), core::New(result.index), dim, k, options);
    return result;
}

std::size_t KthValueScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index, int dim,
                                 std::int64_t k, const KthValueOptions& options) {
    return detail::ScratchBytesOf(options, [&](const KthValueOptions& dry) {
        ranking::Run(a, core::Unwritten(b), core::Unwritten(index), dim, k, dry);
    });
}

}  // namespace kbest
