// Each thread takes whole rows.
#include <kbest/scratch_layout.h>

#include <algorithm>
#include <array>
#include <functional>

#include "core/float_runs.h"
#include "core/threads.h"
#include "decode/sample/cpu/kernels.h"
#include "decode/sample/whole_row.h"

namespace kbest::sampling {
namespace {

// Words that are widened and weighed at once, within L1.
constexpr int kChunkWords = 1024;

// Waking a thread takes a few microseconds, and this many words take several times that.
constexpr std::int64_t kMinThreadWords = 16384;

int Threads(const Problem& problem) {
    const std::int64_t words = problem.rows * (problem.ReadsWholeRows() ? problem.vocabulary : problem.topK);
    return core::ThreadsFor(std::min(words / kMinThreadWords, problem.rows));
}

float BestLogit(const Problem& problem, std::int64_t row, int rank) {
    return FloatAt(problem.bestLogits(row), rank);
}

void DrawFromShortlist(const Problem& problem, std::int64_t row, const RowDraw& draw) {
    std::array<std::uint64_t, kMaxShortlist + 1> starts;
    starts[0] = 0;
    int keptByMinP = 0;
    for (int rank = 0; rank < draw.TopK(); ++rank) {
        const std::uint32_t weight = WeightAt(draw.Gauge().Depth(BestLogit(problem, row, rank)));
        starts[rank + 1] = starts[rank] + weight;
        if (weight >= draw.LeastWeight()) ++keptByMinP;
    }
    const auto startingBy = [&](std::uint64_t position) {
        return std::upper_bound(starts.begin(), starts.begin() + keptByMinP, position) - starts.begin();
    };
    std::int64_t count = startingBy(draw.LastTopPPosition(starts[draw.TopK()]));
    const std::uint32_t least = draw.LeastWeightAmong(starts[count]);
    while (starts[count] - starts[count - 1] < least) --count;
    const std::uint64_t kept = starts[count];
    const std::int64_t rank = startingBy(draw.DrawnPosition(kept)) - 1;
    draw.WriteDrawn({problem.bestWords[row * problem.Listed() + rank],
                     static_cast<std::uint32_t>(starts[rank + 1] - starts[rank]), kept});
}

class WholeRow {
public:
    // A thread's bin and key for each word. The bins come first, so that vector loads may run past them.
    struct Scratch {
        Scratch(const Problem& problem, void* memory)
            : layout(memory),
              bins(layout.Take<std::uint16_t>(problem.vocabulary)),
              keys(layout.Take<std::uint64_t>(problem.vocabulary)) {}

        detail::ScratchLayout layout;
        std::uint16_t* bins;
        std::uint64_t* keys;
    };

    WholeRow(const Problem& problem, std::int64_t row, const RowDraw& draw, const Scratch& scratch)
        : problem_(problem),
          logits_(problem.logits(row)),
          draw_(draw),
          bins_(scratch.bins),
          keys_(scratch.keys) {}

    void Draw() {
        const std::uint64_t minPMass = TallyBins();
        Tally all{};
        for (int bin = 0; bin < kBins; ++bin) all = all + tallies_[bin];
        draw_.WriteDrawn(DrawFromWholeRow(draw_, all, minPMass, *this));
    }

    std::uint64_t MassOf(std::uint32_t least) {
        return Weigh(least,
                     [](const std::uint16_t* /*bins*/, const std::uint32_t* /*weights*/, int /*count*/) {});
    }

    Located Locate(Target target) {
        Tally before{};
        int bin = 0;
        for (; !target.IsIn(before + tallies_[bin]); ++bin) before = before + tallies_[bin];

        // Halving the bin's words each time costs linear time in all.
        std::uint64_t* first = keys_;
        std::uint64_t* last = CollectKeys(bin);
        while (last - first > 1) {
            std::uint64_t* const middle = first + (last - first) / 2;
            std::nth_element(first, middle, last, std::greater());
            Tally leading = before;
            for (const std::uint64_t* key = first; key < middle; ++key)
                leading = leading + Tally{WeightOf(*key, draw_.Gauge()), 1};
            if (target.IsIn(leading)) {
                last = middle;
            } else {
                first = middle;
                before = leading;
            }
        }
        return {*first, before.mass};
    }

private:
    // Calls use(bins, weights, count) for each chunk of the row, and returns the mass of the words that weigh
    // at least `least`.
    template <class Use>
    std::uint64_t Weigh(std::uint32_t least, const Use& use) {
        alignas(64) std::array<float, kChunkWords> wide;
        std::array<std::uint32_t, kChunkWords> weights;
        std::uint64_t mass = 0;
        for (int first = 0, count = 0; first < problem_.vocabulary; first += count) {
            count = std::min(kChunkWords, problem_.vocabulary - first);
            core::WidenRun(logits_.type, logits_.Bytes(first), logits_.stride, count, wide.data());
            mass += kernels_.weigh(wide.data(), count, draw_.Gauge(), least, weights.data(), bins_ + first);
            use(bins_ + first, weights.data(), count);
        }
        return mass;
    }

    // Returns the mass that min-p keeps.
    std::uint64_t TallyBins() {
        return Weigh(draw_.LeastWeight(),
                     [&](const std::uint16_t* bins, const std::uint32_t* weights, int count) {
                         for (int i = 0; i < count; ++i)
                             tallies_[bins[i]] = tallies_[bins[i]] + Tally{weights[i], 1};
                     });
    }

    // Returns their end.
    std::uint64_t* CollectKeys(int bin) {
        int word = -1;
        return std::generate_n(keys_, tallies_[bin].count, [&] {
            word = kernels_.findBin(bins_, word + 1, static_cast<std::uint16_t>(bin));
            return KeyOf(FloatAt(logits_, word), word);
        });
    }

    const Problem& problem_;
    core::Row logits_;
    const RowDraw& draw_;
    cpu::Kernels kernels_ = cpu::ChooseKernels();
    std::uint16_t* bins_;
    std::uint64_t* keys_;
    std::array<Tally, kBins + 1> tallies_{};  // the last is of the words that weigh 0
};

void DrawRow(const Problem& problem, std::int64_t row, std::byte* scratch) {
    const RowDraw draw(problem, row, BestLogit(problem, row, 0));
    if (draw.TakesBest()) return draw.WriteBest();
    if (!problem.ReadsWholeRows()) return DrawFromShortlist(problem, row, draw);
    WholeRow(problem, row, draw, {problem, scratch}).Draw();
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const std::size_t bytes =
        problem.ReadsWholeRows() ? WholeRow::Scratch(problem, nullptr).layout.Bytes() : 0;
    auto* const scratch = static_cast<std::byte*>(stages.Borrow(Threads(problem) * bytes));
    if (!stages.IsRunning()) return;
    core::InParallel(Threads(problem), [&](core::TeamMember member) {
        std::byte* const ownScratch = scratch + member.rank * bytes;
        for (std::int64_t row = member.First(problem.rows); row < member.End(problem.rows); ++row)
            DrawRow(problem, row, ownScratch);
    });
}

}  // namespace kbest::sampling
