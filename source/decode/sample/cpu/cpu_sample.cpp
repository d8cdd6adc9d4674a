// Each thread takes whole rows.
#include <kbest/scratch_layout.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <span>

#include "core/float_runs.h"
#include "core/threads.h"
#include "decode/sample/cpu/kernels.h"
#include "decode/sample/whole_row.h"

namespace kbest::sampling {
namespace {

// Words that are widened and weighed at once, within L1.
constexpr int kChunkWords = 1024;

// A bin with more words, as in a nearly flat row, is cut into parts before its words are compared.
constexpr std::int64_t kMostHalved = 128;

// Waking a thread takes a few microseconds, and this many words take several times that.
constexpr std::int64_t kMinThreadWords = 16384;

int Threads(const Problem& problem) {
    const std::int64_t words = problem.rows * (problem.ReadsWholeRows() ? problem.vocabulary : problem.topK);
    return core::ThreadsFor(std::min(words / kMinThreadWords, problem.rows));
}

// The weights and bins of up to kChunkWords words of a row, from `first` on. Returns the mass of those that
// weigh at least `least`.
std::uint64_t WeighChunk(const core::Row& logits, int first, int count, DepthGauge gauge, std::uint32_t least,
                         std::uint32_t* weights, std::uint16_t* bins) {
    alignas(64) std::array<float, kChunkWords> wide;
    const auto* items = static_cast<const float*>(logits.Bytes(first));
    if (logits.type != X_FLOAT || logits.stride != 1) {
        core::WidenRun(logits.type, logits.Bytes(first), logits.stride, count, wide.data());
        items = wide.data();
    }
    return cpu::ChooseKernels().weigh(items, count, gauge, least, weights, bins);
}

void DrawFromShortlist(const Problem& problem, std::int64_t row, const RowDraw& draw) {
    static_assert(kMaxShortlist <= kChunkWords);
    alignas(64) std::array<std::uint32_t, kMaxShortlist> weights;
    alignas(64) std::array<std::uint16_t, kMaxShortlist> bins;
    WeighChunk(problem.bestLogits(row), 0, draw.TopK(), draw.Gauge(), 0, weights.data(), bins.data());
    std::array<std::uint64_t, kMaxShortlist + 1> starts;
    std::uint64_t mass = starts[0] = 0;
    int keptByMinP = 0;
    for (int rank = 0; rank < draw.TopK(); ++rank) {
        starts[rank + 1] = mass += weights[rank];
        if (weights[rank] >= draw.LeastWeight()) ++keptByMinP;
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
        std::uint64_t* first = keys_;
        std::uint64_t* last = CollectKeys(Enter(tallies_, target, before));
        while (last - first > kMostHalved) last = Narrow(last, target, before);
        // Halving the words each time costs linear time in all.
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
        alignas(64) std::array<std::uint32_t, kChunkWords> weights;
        std::uint64_t mass = 0;
        for (int first = 0, count = 0; first < problem_.vocabulary; first += count) {
            count = std::min(kChunkWords, problem_.vocabulary - first);
            mass += WeighChunk(logits_, first, count, draw_.Gauge(), least, weights.data(), bins_ + first);
            use(bins_ + first, weights.data(), count);
        }
        return mass;
    }

    // Returns the mass that min-p keeps.
    std::uint64_t TallyBins() {
        // A word then costs one addition to memory: the count lies above the mass, for as long as both fit.
        constexpr int kMassBits = 47;
        constexpr int kMostPacked = 1 << (kMassBits - 32);
        std::array<std::uint64_t, kBins + 1> packed{};  // the last is of the words that weigh 0
        int held = 0;
        const auto unpack = [&] {
            for (int bin = 0; bin < kBins; ++bin) {
                tallies_[bin] = tallies_[bin] + Tally{packed[bin] % (std::uint64_t{1} << kMassBits),
                                                      static_cast<std::uint32_t>(packed[bin] >> kMassBits)};
            }
        };
        const std::uint64_t mass = Weigh(
            draw_.LeastWeight(), [&](const std::uint16_t* bins, const std::uint32_t* weights, int count) {
                if (held + count > kMostPacked) {
                    unpack();
                    packed = {};
                    held = 0;
                }
                for (int i = 0; i < count; ++i)
                    packed[bins[i]] += (std::uint64_t{1} << kMassBits) + weights[i];
                held += count;
            });
        unpack();
        return mass;
    }

    // Returns their end.
    std::uint64_t* CollectKeys(int bin) {
        // A search for each word would cost more than one pass, where the bin has many.
        if (tallies_[bin].count > problem_.vocabulary / 8U) {
            std::uint64_t* end = keys_;
            for (int word = 0; word < problem_.vocabulary; ++word) {
                *end = KeyOf(FloatAt(logits_, word), word);
                end += static_cast<int>(bins_[word] == bin);
            }
            return end;
        }
        int word = -1;
        return std::generate_n(keys_, tallies_[bin].count, [&] {
            word = kernels_.findBin(bins_, word + 1, static_cast<std::uint16_t>(bin));
            return KeyOf(FloatAt(logits_, word), word);
        });
    }

    // Cuts the range of the keys into equal parts, and keeps those of the target's part. Adds the better
    // parts to `before`, and returns the keys' new end.
    std::uint64_t* Narrow(std::uint64_t* end, Target target, Tally& before) {
        constexpr int kPartBits = 8;
        std::uint64_t best = 0;
        std::uint64_t worst = UINT64_MAX;
        for (const std::uint64_t* key = keys_; key < end; ++key) {
            best = std::max(best, *key);
            worst = std::min(worst, *key);
        }
        const int shift = std::max(0, static_cast<int>(std::bit_width(best - worst)) - kPartBits);
        const auto partOf = [=](std::uint64_t key) { return (best - key) >> shift; };

        std::array<Tally, 1 << kPartBits> parts{};
        alignas(64) std::array<float, kChunkWords> logits;
        alignas(64) std::array<std::uint32_t, kChunkWords> weights;
        alignas(64) std::array<std::uint16_t, kChunkWords> bins;
        for (std::int64_t first = 0; first < end - keys_; first += kChunkWords) {
            const std::uint64_t* keys = keys_ + first;
            const auto count = static_cast<int>(std::min<std::int64_t>(kChunkWords, end - keys));
            std::transform(keys, keys + count, logits.begin(), LogitOf);
            kernels_.weigh(logits.data(), count, draw_.Gauge(), 0, weights.data(), bins.data());
            for (int i = 0; i < count; ++i)
                parts[partOf(keys[i])] = parts[partOf(keys[i])] + Tally{weights[i], 1};
        }
        const std::size_t part = Enter(parts, target, before);
        return std::remove_if(keys_, end, [=](std::uint64_t key) { return partOf(key) != part; });
    }

    // Returns the part that holds the target, and adds those before it to `before`.
    static int Enter(std::span<const Tally> parts, Target target, Tally& before) {
        int part = 0;
        for (; !target.IsIn(before + parts[part]); ++part) before = before + parts[part];
        return part;
    }

    const Problem& problem_;
    core::Row logits_;
    const RowDraw& draw_;
    cpu::Kernels kernels_ = cpu::ChooseKernels();
    std::uint16_t* bins_;
    std::uint64_t* keys_;
    std::array<Tally, kBins> tallies_{};
};

void DrawRow(const Problem& problem, std::int64_t row, std::byte* scratch) {
    const RowDraw draw(problem, row, FloatAt(problem.bestLogits(row), 0));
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
