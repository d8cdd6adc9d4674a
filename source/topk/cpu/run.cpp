// Runs a CPU plan: deals tiles of rows, or pieces of them, to threads, and merges the pieces.
#include <algorithm>
#include <array>
#include <atomic>

#include "core/threads.h"
#include "select/paths.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/layout.h"
#include "topk/cpu/row_io.h"
#include "topk/cpu/selector/selector.h"

namespace kbest::topk {
namespace {

using select::cpu::Candidates;
using select::cpu::Kernels;
using select::cpu::RowState;

template <class Key>
Candidates<Key> ListAt(std::byte* at, std::int64_t arrayBytes) {
    return {reinterpret_cast<Key*>(at), reinterpret_cast<Key*>(at + arrayBytes)};
}

// One thread, with its part of the scratch.
template <class Key>
class TaskRunner {
public:
    TaskRunner(const Problem& problem, const CpuPlan& plan, const Kernels<Key>& kernels,
               const CpuLayout& layout, std::byte* scratch, int thread)
        : problem_(problem),
          plan_(plan),
          kernels_(kernels),
          layout_(layout),
          scratch_(scratch),
          own_(scratch + thread * layout_.threadBytes),
          selector_(kernels, plan.algorithm, {problem.K(), plan.capacity, plan.groups},
                    ListAt<Key>(own_ + layout_.groupList, layout_.groupArray), own_ + layout_.maxima,
                    reinterpret_cast<Key*>(own_ + layout_.work)),
          writeRows_(ChooseRowWriter<Key>(problem.input.type)),
          pieceItems_(CeilDiv(problem.N(), plan.pieces)) {}

    void DoShare(core::Worker worker) {
        const std::int64_t tilesAcross = CeilDiv(problem_.input.inner, plan_.tileRows);
        const std::int64_t tasks = problem_.input.outer * tilesAcross * plan_.pieces;
        std::int64_t task = worker.First(tasks);
        std::int64_t piece = task % plan_.pieces;
        RowID row{task / plan_.pieces / tilesAcross, task / plan_.pieces % tilesAcross * plan_.tileRows};
        // Counts rather than divides: a division costs as much as a short row.
        for (const std::int64_t end = worker.End(tasks); task < end; ++task) {
            if (plan_.inLanes) {
                SelectInLanes(row);
            } else if (plan_.tileItems == 0) {
                SelectInPlace(row, piece);
            } else {
                SelectTile(row, piece);
            }
            if (++piece < plan_.pieces) continue;
            piece = 0;
            row.inner += plan_.tileRows;
            if (row.inner >= problem_.input.inner) row = {row.outer + 1, 0};
        }
    }

private:
    const std::byte* ItemAt(RowID row, std::int64_t i) const {
        return static_cast<const std::byte*>(problem_.input(row.outer, row.inner).Bytes(i));
    }

    bool OutputIsAlongRows() const {
        return (problem_.values.IsPresent() ? problem_.values : problem_.index).strides.along == 1;
    }

    RowState<Key> NewRow(std::int64_t list) const {
        return {ListAt<Key>(own_ + list * 2 * layout_.listArray, layout_.listArray)};
    }

    std::int64_t PieceEnd(RowID row, std::int64_t piece) const {
        return std::min(RowLength(problem_, row), (piece + 1) * pieceItems_);
    }

    void Deliver(RowID row, std::int64_t piece, Candidates<Key> list) const {
        if (plan_.pieces == 1 || Merge(row, piece, list)) {
            writeRows_(kernels_, problem_, row, {selector_.Finish(list, problem_.sorted)});
        }
    }

    // Adds a piece's best to its row's. The last piece to arrive gets them all in `list`, so no thread waits.
    bool Merge(RowID row, std::int64_t piece, Candidates<Key>& list) const {
        const std::int64_t number = row.outer * problem_.input.inner + row.inner;
        const Candidates<Key> best = selector_.Finish(list, false);
        list =
            ListAt<Key>(scratch_ + layout_.mergeLists + number * 2 * layout_.mergeArray, layout_.mergeArray);
        CopyList(best, {list.keys + piece * problem_.K(), list.positions + piece * problem_.K()});

        const std::atomic_ref<int> arrivals(reinterpret_cast<int*>(scratch_ + layout_.arrivals)[number]);
        if (arrivals.fetch_add(1, std::memory_order_acq_rel) + 1 < plan_.pieces) return false;
        select::CountPath(select::Path::CpuPiecesMerged);
        // Only the piece in which a row ends has fewer than k, and none follows it: the list has no gaps.
        const std::int64_t length = RowLength(problem_, row);
        list.count = length / pieceItems_ * problem_.K() + std::min(length % pieceItems_, problem_.K());
        return true;
    }

    void SelectInPlace(RowID row, std::int64_t piece) const {
        const std::int64_t begin = piece * pieceItems_;
        const std::int64_t end = PieceEnd(row, piece);
        RowState<Key> state = NewRow(0);
        if (begin < end) selector_.Feed(state, ItemAt(row, begin), end - begin, begin);
        Deliver(row, piece, state.list);
    }

    void SelectInLanes(RowID first) const {
        using select::cpu::kLaneRows;
        const std::int64_t rows = std::min(kLaneRows, problem_.input.inner - first.inner);
        const Strides strides = problem_.input.strides;
        Candidates<Key> list = NewRow(0).list;
        list.count = problem_.K();
        kernels_.selectInLanes(kernels_.format,
                               {ItemAt(first, 0), strides.along, strides.inner, problem_.N(), rows},
                               own_ + layout_.tile, list);
        // Fewer than four winners are written faster one by one than they are transposed.
        if (list.count < 4 || !OutputIsAlongRows())
            return writeRows_(kernels_, problem_, first, {list, rows, kLaneRows});
        Candidates<Key> byRow = NewRow(1).list;
        byRow.count = list.count;
        for (const auto& [from, to] : {std::pair(list.keys, byRow.keys), {list.positions, byRow.positions}}) {
            kernels_.gatherKeys(reinterpret_cast<const std::byte*>(from), kLaneRows, 1, list.count, rows,
                                reinterpret_cast<std::byte*>(to), list.count);
        }
        writeRows_(kernels_, problem_, first, {byRow, rows, 1, list.count});
    }

    void SelectTile(RowID first, std::int64_t piece) {
        const std::int64_t rows = std::min(plan_.tileRows, problem_.input.inner - first.inner);

        std::array<std::int64_t, kMaxTileRows> ends;
        std::int64_t end = 0;
        for (std::int64_t r = 0; r < rows; ++r) {
            states_[r] = NewRow(r);
            ends[r] = PieceEnd({first.outer, first.inner + r}, piece);
            end = std::max(end, ends[r]);
        }

        std::byte* tile = own_ + layout_.tile;
        for (std::int64_t begin = piece * pieceItems_; begin < end; begin += plan_.tileItems) {
            const std::int64_t stop = std::min(end, begin + plan_.tileItems);
            kernels_.gatherTile(ItemAt(first, begin), problem_.input.strides.along,
                                problem_.input.strides.inner, stop - begin, rows, tile,
                                layout_.tilePitch / kernels_.format.size);
            for (std::int64_t r = 0; r < rows; ++r) {
                const std::int64_t count = std::min(stop, ends[r]) - begin;
                if (count > 0) selector_.Feed(states_[r], tile + r * layout_.tilePitch, count, begin);
            }
        }
        DeliverTile(first, piece, rows);
    }

    void DeliverTile(RowID first, std::int64_t piece, std::int64_t rows) const {
        if (plan_.pieces > 1 || problem_.lengths.IsPresent() || OutputIsAlongRows()) {
            for (std::int64_t r = 0; r < rows; ++r)
                Deliver({first.outer, first.inner + r}, piece, states_[r].list);
            return;
        }
        // Written row by row, a strided output would cost a cache miss for each slot.
        for (std::int64_t r = 0; r < rows; ++r) {
            CopyList(selector_.Finish(states_[r].list, problem_.sorted), states_[r].list);
        }
        const Candidates<Key> lists{states_[0].list.keys, states_[0].list.positions, problem_.K()};
        writeRows_(kernels_, problem_, first,
                   {lists, rows, 1, 2 * layout_.listArray / std::int64_t{sizeof(Key)}});
    }

    const Problem& problem_;
    const CpuPlan& plan_;
    const Kernels<Key>& kernels_;
    const CpuLayout& layout_;
    std::byte* scratch_;
    std::byte* own_;
    select::cpu::Selector<Key> selector_;
    RowWriter<Key> writeRows_;
    std::int64_t pieceItems_;
    std::array<RowState<Key>, kMaxTileRows> states_;  // of the rows of a tile
};

template <class Key>
void Run(const Problem& problem, const CpuPlan& plan, std::byte* scratch) {
    const auto kernels =
        select::cpu::ChooseKernels<Key>(select::cpu::FormatOf(problem.input.type, problem.largest));
    const CpuLayout layout(problem, plan);
    std::fill(scratch + layout.arrivals, scratch + layout.totalBytes, std::byte{0});
    core::InParallel(plan.threads, [&](core::Worker worker) {
        TaskRunner<Key>(problem, plan, kernels, layout, scratch, worker.rank).DoShare(worker);
    });
}

}  // namespace

void RunCpu(const Problem& problem, const CpuPlan& plan, void* scratch) {
    const auto run = KeySize(problem.input.type) == 8 ? Run<std::int64_t> : Run<std::int32_t>;
    run(Oriented(problem, plan.tilesRunAlongOuter), plan, static_cast<std::byte*>(scratch));
}

}  // namespace kbest::topk
