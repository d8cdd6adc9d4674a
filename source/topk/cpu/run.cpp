// Runs a CPU plan: deals tiles of rows, or pieces of them, to threads, and merges the pieces.
#include <omp.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "select/cpu/selector.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/layout.h"
#include "topk/cpu/row_io.h"

namespace kbest::topk {
namespace {

using select::cpu::Candidates;
using select::cpu::Kernels;
using select::cpu::RowState;

template <class Key>
Candidates<Key> ListAt(std::byte* at, std::int64_t arrayBytes) {
    return {reinterpret_cast<Key*>(at), reinterpret_cast<Key*>(at + arrayBytes)};
}

// One of `threads` threads, with its part of the scratch. OpenMP may give fewer than the plan asked for.
template <class Key>
class Worker {
public:
    Worker(const Problem& problem, const CpuPlan& plan, const Kernels<Key>& kernels, std::byte* scratch,
           int thread, int threads)
        : problem_(problem),
          plan_(plan),
          kernels_(kernels),
          layout_(problem, plan),
          own_(scratch + thread * layout_.threadBytes),
          mergeLists_(scratch + layout_.mergeLists),
          selector_(kernels, plan.algorithm, {problem.k, plan.capacity, plan.groups},
                    ListAt<Key>(own_ + layout_.groupList, layout_.groupArray), own_ + layout_.maxima,
                    reinterpret_cast<Key*>(own_ + layout_.work)),
          writeRows_(ChooseRowWriter<Key>(problem.dataType)),
          pieceItems_(DivideUp(problem.n, plan.pieces)),
          thread_(thread),
          threads_(threads) {}

    void SelectShare() const {
        const std::int64_t tilesAcross = DivideUp(problem_.inner, plan_.tileRows);
        const std::int64_t tasks = problem_.outer * tilesAcross * plan_.pieces;
        std::int64_t task = ShareStart(tasks, thread_);
        std::int64_t piece = task % plan_.pieces;
        RowID row{task / plan_.pieces / tilesAcross, task / plan_.pieces % tilesAcross * plan_.tileRows};
        // Counts rather than divides: a division costs as much as a short row.
        for (const std::int64_t end = ShareStart(tasks, thread_ + 1); task < end; ++task) {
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
            if (row.inner >= problem_.inner) row = {row.outer + 1, 0};
        }
    }

    void MergeShare() const {
        const std::int64_t rows = problem_.outer * problem_.inner;
        for (std::int64_t i = ShareStart(rows, thread_); i < ShareStart(rows, thread_ + 1); ++i) {
            const RowID row{i / problem_.inner, i % problem_.inner};
            // Only the piece in which a row ends has fewer than k, and none follows it: the list has no gaps.
            Candidates<Key> list = MergeList(row);
            const std::int64_t length = RowLength(problem_, row);
            list.count = length / pieceItems_ * problem_.k + std::min(length % pieceItems_, problem_.k);
            writeRows_(problem_, row, {selector_.Finish(list, problem_.sorted)});
        }
    }

private:
    std::int64_t ShareStart(std::int64_t total, std::int64_t thread) const {
        return total / threads_ * thread + std::min(thread, total % threads_);
    }

    const std::byte* ItemAt(RowID row, std::int64_t i) const {
        return static_cast<const std::byte*>(problem_.input) +
               (RowOffset(problem_.inputStrides, row) + i * problem_.inputStrides.along) *
                   kernels_.format.size;
    }

    RowState<Key> NewRow(std::int64_t list) const {
        return {ListAt<Key>(own_ + list * 2 * layout_.listArray, layout_.listArray)};
    }

    Candidates<Key> MergeList(RowID row) const {
        const std::int64_t i = row.outer * problem_.inner + row.inner;
        return ListAt<Key>(mergeLists_ + i * 2 * layout_.mergeArray, layout_.mergeArray);
    }

    std::int64_t PieceEnd(RowID row, std::int64_t piece) const {
        return std::min(RowLength(problem_, row), (piece + 1) * pieceItems_);
    }

    void Deliver(RowID row, std::int64_t piece, const Candidates<Key>& list) const {
        if (plan_.pieces == 1) {
            writeRows_(problem_, row, {selector_.Finish(list, problem_.sorted)});
            return;
        }
        const Candidates<Key> best = selector_.Finish(list, false);
        const Candidates<Key> merged = MergeList(row);
        std::copy_n(best.keys, best.count, merged.keys + piece * problem_.k);
        std::copy_n(best.positions, best.count, merged.positions + piece * problem_.k);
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
        const std::int64_t rows = std::min(kLaneRows, problem_.inner - first.inner);
        std::byte* tile = own_ + layout_.tile;
        // With the axes exchanged, the tile's lines are the rows' items.
        kernels_.gatherTile(ItemAt(first, 0), problem_.inputStrides.inner, problem_.inputStrides.along, rows,
                            problem_.n, tile, kLaneRows);
        Candidates<Key> list = NewRow(0).list;
        list.count = problem_.k;
        kernels_.selectInLanes(kernels_.format, tile, rows, problem_.n, problem_.k, list);
        writeRows_(problem_, first, {list, rows, kLaneRows});
    }

    void SelectTile(RowID first, std::int64_t piece) const {
        const std::int64_t rows = std::min(plan_.tileRows, problem_.inner - first.inner);
        std::array<RowState<Key>, kMaxTileRows> states;
        std::array<std::int64_t, kMaxTileRows> ends;
        std::int64_t end = 0;
        for (std::int64_t r = 0; r < rows; ++r) {
            states[r] = NewRow(layout_.lists > 1 ? r : 0);
            ends[r] = PieceEnd({first.outer, first.inner + r}, piece);
            end = std::max(end, ends[r]);
        }

        std::byte* tile = own_ + layout_.tile;
        std::int64_t begin = piece * pieceItems_;
        do {
            const std::int64_t stop = std::min(end, begin + plan_.tileItems);
            if (begin < stop) {
                kernels_.gatherTile(ItemAt(first, begin), problem_.inputStrides.along,
                                    problem_.inputStrides.inner, stop - begin, rows, tile,
                                    layout_.tilePitch / kernels_.format.size);
            }
            for (std::int64_t r = 0; r < rows; ++r) {
                const std::int64_t count = std::min(stop, ends[r]) - begin;
                if (count > 0) selector_.Feed(states[r], tile + r * layout_.tilePitch, count, begin);
                if (stop == end) Deliver({first.outer, first.inner + r}, piece, states[r].list);
            }
            begin = stop;
        } while (begin < end);
    }

    const Problem& problem_;
    const CpuPlan& plan_;
    const Kernels<Key>& kernels_;
    ScratchLayout layout_;
    std::byte* own_;
    std::byte* mergeLists_;
    select::cpu::Selector<Key> selector_;
    RowWriter<Key> writeRows_;
    std::int64_t pieceItems_;
    std::int64_t thread_;
    std::int64_t threads_;
};

template <class Key>
void Run(const Problem& problem, const CpuPlan& plan, std::byte* scratch) {
    const auto kernels =
        select::cpu::ChooseKernels<Key>(select::cpu::FormatOf(problem.dataType, problem.largest));
    if (plan.threads == 1) {
        Worker<Key>(problem, plan, kernels, scratch, 0, 1).SelectShare();
        return;
    }
#pragma omp parallel num_threads(plan.threads)
    {
        const Worker<Key> worker(problem, plan, kernels, scratch, omp_get_thread_num(),
                                 omp_get_num_threads());
        worker.SelectShare();
        if (plan.pieces > 1) {
#pragma omp barrier
            worker.MergeShare();
        }
    }
}

}  // namespace

int CpuThreads() {
    const bool canFork = omp_get_active_level() < omp_get_max_active_levels();
    return canFork ? std::min(omp_get_max_threads(), omp_get_thread_limit()) : 1;
}

void RunCpu(const Problem& problem, const CpuPlan& plan, void* scratch) {
    const auto run = KeySize(problem.dataType) == 8 ? Run<std::int64_t> : Run<std::int32_t>;
    run(Oriented(problem), plan, static_cast<std::byte*>(scratch));
}

}  // namespace kbest::topk
