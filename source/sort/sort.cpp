// Sort's front.
#include <kbest/devices.h>
#include <kbest/sort.h>

#include "core/rows.h"
#include "sort/planner.h"
#include "sort/stage.h"

namespace kbest {
namespace sort {
namespace {

using core::Stages;
using enum core::Slot;

void CheckAlgorithm(const core::Call& call, SortAlgorithm algorithm) {
    if (algorithm < SortAlgorithm::Auto || algorithm > SortAlgorithm::Radix) {
        call.Fail("the algorithm is ", static_cast<int>(algorithm),
                  " but must be Auto, Block, Merge or Radix");
    }
    if (algorithm != SortAlgorithm::Block || call.DevID() < 0) return;
    const TENSOR_DATA_TYPE type = call.Input().dataType;
    const std::int64_t most = MaxBlockLength(type, GDevs.GetGPU(call.DevID()).limits);
    if (call.Length() > most) {
        call.Fail("a row has ", call.Length(), " items but the block algorithm takes at most ", most, " ",
                  DataTypeName(type), " items on GPU ", call.DevID(), "; the others take any length");
    }
}

void Run(const char* op, const XTensor* a, core::Target b, core::Target index, int dim,
         const SortOptions& options) {
    core::Call call(op, a, dim, options.context);
    call.RequireIntLength();
    CheckAlgorithm(call, options.algorithm);
    call.WriteSelection(b, index, core::kLikeInput, options.indexType);
    core::RunRows(call, [&](Stages& stages, const core::Rows& rows) {
        // Views that the front copies no longer share their memory.
        const bool isInPlace = rows[kInput].data == a->data && rows[kOutput].data == a->data;
        SortRows(stages, {rows[kInput], rows[kOutput], rows[kIndex], options.descending}, options.algorithm,
                 isInPlace);
    });
}

}  // namespace
}  // namespace sort

void _Sort(const XTensor* a, XTensor* b, XTensor* index, int dim, const SortOptions& options) {
    sort::Run("Sort", a, b, index, dim, options);
}

void Sort(InputTensor a, OutputTensor b, OutputTensor index, int dim, const SortOptions& options) {
    _Sort(a.tensor, b.tensor, index.tensor, dim, options);
}

void Sort(InputTensor a, OutputTensor b, int dim, const SortOptions& options) {
    _Sort(a.tensor, b.tensor, nullptr, dim, options);
}

void _SortMe(XTensor* a, XTensor* index, int dim, const SortOptions& options) {
    sort::Run("SortMe", a, a, index, dim, options);
}

void SortMe(OutputTensor a, OutputTensor index, int dim, const SortOptions& options) {
    _SortMe(a.tensor, index.tensor, dim, options);
}

void SortMe(OutputTensor a, int dim, const SortOptions& options) { _SortMe(a.tensor, nullptr, dim, options); }

SortResult Sort(InputTensor a, int dim, const SortOptions& options) {
    SortResult result;
    sort::Run("Sort", a.tensor, core::New(result.values), core::New(result.index), dim, options);
    return result;
}

std::size_t SortScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index, int dim,
                             const SortOptions& options) {
    return detail::ScratchBytesOf(options, [&](const SortOptions& dry) {
        sort::Run("Sort", a, core::Unwritten(b), core::Unwritten(index), dim, dry);
    });
}

const char* SortAlgorithmName(SortAlgorithm algorithm) {
    constexpr const char* kNames[] = {"auto", "block", "merge", "radix"};
    const auto number = static_cast<std::size_t>(algorithm);
    return number < std::size(kNames) ? kNames[number] : "unknown";
}

}  // namespace kbest
