// ReorderCaches: checks the caches, and describes their layouts and the last step's moves for a backend.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "decode/beam_search/caches/problem.h"
#include "decode/beam_search/search.h"

namespace kbest::search {
namespace {

constexpr std::int64_t kWidestUnit = 16;

// The greatest power of two, up to `limit`, that divides the number.
std::int64_t Alignment(std::int64_t number, std::int64_t limit) {
    const std::int64_t both = number | limit;
    return both & -both;
}

CacheLayout LayoutOf(const XTensor& cache, int positionDim) {
    const auto bytesAlong = [&](int axis) {
        return cache.dimSize[axis] > 1 ? cache.strides[axis] * cache.unitSize : 0;
    };
    CacheLayout layout{.unit = cache.unitSize,
                       .rowStride = bytesAlong(0),
                       .positionStride = bytesAlong(positionDim),
                       .positions = cache.dimSize[positionDim],
                       .units = {}};
    detail::Loop& units = layout.units;
    for (int axis = 1; axis < cache.order; ++axis) {
        if (axis != positionDim) units.Add(cache.dimSize[axis], {.output = bytesAlong(axis)});
    }
    units.Fuse();

    // Neighbouring elements move together, as far as every address stays aligned.
    if (detail::Loop::Axis& run = units.axes[0]; run.strides.output == cache.unitSize) {
        std::int64_t unit =
            Alignment(run.size * cache.unitSize | layout.rowStride | layout.positionStride, kWidestUnit);
        unit = Alignment(reinterpret_cast<std::intptr_t>(cache.data), unit);
        for (int i = 1; i < units.order; ++i) unit = Alignment(units.axes[i].strides.output, unit);
        units.count /= unit / cache.unitSize;
        run = {run.size / (unit / cache.unitSize), {.output = unit}};
        layout.unit = static_cast<int>(unit);
    }
    for (int i = 0;
         i < units.order && std::abs(units.axes[i].strides.output) < std::abs(layout.positionStride); ++i)
        layout.nearUnits *= units.axes[i].size;
    return layout;
}

// Returns the axis of its positions.
int CheckCache(const core::Arguments& arguments, core::Named cache, std::int64_t rows, int positionDim) {
    const XTensor& tensor = *cache.tensor;
    if (tensor.order < 2 || tensor.dimSize[0] != rows) {
        arguments.Fail(cache.name, " has shape ", tensor.ShapeString(), " but must have ", rows,
                       " rows, one for each beam, and an axis of positions");
    }
    const int axis = positionDim < 0 ? positionDim + tensor.order : positionDim;
    if (axis < 1 || axis >= tensor.order) {
        arguments.Fail("positionDim is ", positionDim, " but must be an axis other than the first of ",
                       cache.name, ", which has shape ", tensor.ShapeString());
    }
    return axis;
}

Moves MovesOf(core::Arguments& arguments, const Search& search, const ReorderOptions& options) {
    const State& state = search.storage->state;
    Moves moves{state.sentences, state.beams,    state.moveParents, state.moveFrom, state.steps,
                state.rules,     state.reorders, state.unreported,  state.flags};
    moves.count = ReadSlots(arguments, search.setup, options.slots);
    moves.offset = options.offset;
    if (options.slots != nullptr) moves.slots = core::TableOf(*options.slots, 1);
    core::CheckAtLeast(kOperator, "the offset", options.offset, 0);
    if (options.offsets == nullptr) return moves;
    if (options.offset != 0)
        arguments.Fail("the offset is ", options.offset, " but offsets are given too, which replace it");
    arguments.Read({options.offsets, "offsets"}, core::kIndexTypes);
    core::CheckShape(kOperator, {options.offsets, "offsets"}, {moves.count});
    moves.offsets = core::TableOf(*options.offsets, 1);
    return moves;
}

}  // namespace

void ReorderCaches(Search& search, std::span<XTensor* const> tensors, int positionDim,
                   const ReorderOptions& options) {
    core::Arguments arguments = search.NewArguments();
    Moves moves = MovesOf(arguments, search, options);
    if (arguments.DevID() >= 0 && moves.beams > kMostBeamsReorderedOnGpu)
        arguments.Fail("beams is ", moves.beams, " but a GPU reorders the caches of at most ",
                       kMostBeamsReorderedOnGpu);

    std::vector<std::string> names;
    std::vector<Cache> caches;
    names.reserve(tensors.size());  // so that the pointers stay valid
    caches.reserve(tensors.size());
    for (const XTensor* tensor : tensors) {
        const core::Named cache{tensor, names.emplace_back(MakeMessage("cache ", names.size())).c_str()};
        arguments.Write(cache);
        const int axis = CheckCache(arguments, cache, moves.count * moves.beams, positionDim);
        if (tensor->unitNum > 0)
            caches.push_back({static_cast<std::byte*>(tensor->data), LayoutOf(*tensor, axis)});
    }
    if (caches.empty() || moves.beams == 1) return;
    moves.caches = static_cast<unsigned>(caches.size());
    moves.lowestAddress = reinterpret_cast<std::uintptr_t>(std::ranges::min(caches, {}, &Cache::data).data);
    search.Run(arguments, [&](core::Stages& stages) {
        stages.Do([&] { ReorderOnCpu(moves, caches); }, [&] { ReorderOnGpu(stages, moves, caches); });
    });
    if (arguments.DevID() >= 0) return;
    bool isOutOfOrder = false;
    for (std::int64_t group = 0; group < moves.count; ++group) isOutOfOrder |= moves.RecordCall(group);
    // A search's first call leaves the error to the next Step, IsDone, Results or Take, so that the moves of
    // any one step can be examined or timed by themselves.
    const bool isFirstCall = !std::exchange(search.hasReordered, true);
    if (options.slots != nullptr || (isOutOfOrder && !isFirstCall)) ReadFlags(search);
}

}  // namespace kbest::search
