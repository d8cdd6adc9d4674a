// Sample's draw on the CPU, from the top-k candidates or from whole rows. No two threads share a row.
#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <span>

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/threads.h"
#include "decode/sample/cpu/kernels.h"
#include "decode/sample/whole_row.h"

namespace kbest::sampling {
namespace {

// So many words are converted to f32 and weighed at once, which fits in L1.
constexpr int kChunkWords = 1024;

// A bin with more words, as in a nearly flat row, is first narrowed by radix passes over its keys.
constexpr std::int64_t kMaxQuickselect = 128;

// Waking a thread takes a few microseconds, and this many words take several times that.
constexpr std::int64_t kMinThreadWords = 16384;

// Writes the weights and bins of up to kChunkWords words of a row, from `first` on. Returns the sum of the
// weights that are at least `least`.
std::uint64_t WeighChunk(const core::Row& logits, int first, int count, LogitScaling scaling,
                         std::uint32_t least, std::uint32_t* weights, std::uint16_t* bins) {
    alignas(64) std::array<float, kChunkWords> wide;
    const auto* items = static_cast<const float*>(logits.Bytes(first));
    if (logits.type != X_FLOAT || logits.stride != 1) {
        core::WidenRun(logits.type, logits.Bytes(first), logits.stride, count, wide.data());
        items = wide.data();
    }
    return cpu::ChooseKernels().weigh(items, count, scaling, least, weights, bins);
}

void DrawRowFromCandidates(const Problem& problem, std::int64_t row, const RowDraw& draw) {
    static_assert(kMaxCandidates <= kChunkWords);
    alignas(64) std::array<std::uint32_t, kMaxCandidates> weights;
    alignas(64) std::array<std::uint16_t, kMaxCandidates> bins;
    WeighChunk(problem.candidateLogits(row), 0, draw.TopK(), draw.Scaling(), 0, weights.data(), bins.data());
    std::array<std::uint64_t, kMaxCandidates + 1> starts;
    std::uint64_t sum = starts[0] = 0;
    int keptByMinP = 0;
    for (int rank = 0; rank < draw.TopK(); ++rank) {
        starts[rank + 1] = sum += weights[rank];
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
    draw.WriteDrawn({problem.candidateWords[row * problem.CandidateCount() + rank],
                     static_cast<std::uint32_t>(starts[rank + 1] - starts[rank]), kept});
}

// The selector that DrawFromWholeRow needs, for one row.
class WholeRow {
public:
    // `bins` and `keys` have room for each word of the row.
    WholeRow(const Problem& problem, std::int64_t row, const RowDraw& draw, std::uint16_t* bins,
             std::uint64_t* keys)
        : problem_(problem), logits_(problem.logits(row)), draw_(draw), bins_(bins), keys_(keys) {}

    void Draw() {
        const std::uint64_t minPSum = FillHistogram();
        Totals all{};
        for (int bin = 0; bin < kBins; ++bin) all = all + histogram_[bin];
        draw_.WriteDrawn(DrawFromWholeRow(draw_, all, minPSum, *this));
    }

    std::uint64_t SumWeightsFrom(std::uint32_t least) {
        return Weigh(least,
                     [](const std::uint16_t* /*bins*/, const std::uint32_t* /*weights*/, int /*count*/) {});
    }

    Selected Select(Target target) {
        Totals before{};
        std::uint64_t* first = keys_;
        std::uint64_t* last = CollectKeys(FindPart(histogram_, target, before));
        while (last - first > kMaxQuickselect) last = Narrow(last, target, before);
        // Quickselect: each round keeps the half that holds the target, which takes linear time in all.
        while (last - first > 1) {
            std::uint64_t* const middle = first + (last - first) / 2;
            std::nth_element(first, middle, last, std::greater());
            Totals leading = before;
            for (const std::uint64_t* key = first; key < middle; ++key)
                leading = leading + Totals{WeightOf(*key, draw_.Scaling()), 1};
            if (target.IsIn(leading)) {
                last = middle;
            } else {
                first = middle;
                before = leading;
            }
        }
        return {*first, before.sum};
    }

private:
    // Calls use(bins, weights, count) for each chunk of the row, and returns the sum of the weights that are
    // at least `least`.
    template <class Use>
    std::uint64_t Weigh(std::uint32_t least, const Use& use) {
        alignas(64) std::array<std::uint32_t, kChunkWords> weights;
        std::uint64_t sum = 0;
        for (int first = 0, count = 0; first < problem_.vocabulary; first += count) {
            count = std::min(kChunkWords, problem_.vocabulary - first);
            sum += WeighChunk(logits_, first, count, draw_.Scaling(), least, weights.data(), bins_ + first);
            use(bins_ + first, weights.data(), count);
        }
        return sum;
    }

    // Returns the sum of the weights that min-p keeps.
    std::uint64_t FillHistogram() {
        // A bin's count and sum share one integer until they could overflow, so a word costs one addition.
        constexpr int kSumBits = 47;
        constexpr int kMostPacked = 1 << (kSumBits - 32);
        std::array<std::uint64_t, kBins + 1> packed{};  // the last bin takes the words that weigh 0
        int held = 0;
        const auto unpack = [&] {
            for (int bin = 0; bin < kBins; ++bin) {
                histogram_[bin] =
                    histogram_[bin] + Totals{packed[bin] % (std::uint64_t{1} << kSumBits),
                                             static_cast<std::uint32_t>(packed[bin] >> kSumBits)};
            }
        };
        const std::uint64_t sum = Weigh(
            draw_.LeastWeight(), [&](const std::uint16_t* bins, const std::uint32_t* weights, int count) {
                if (held + count > kMostPacked) {
                    unpack();
                    packed = {};
                    held = 0;
                }
                for (int i = 0; i < count; ++i)
                    packed[bins[i]] += (std::uint64_t{1} << kSumBits) + weights[i];
                held += count;
            });
        unpack();
        return sum;
    }

    // Writes the keys of the bin's words to keys_, and returns their end.
    std::uint64_t* CollectKeys(int bin) {
        // A search for each word would cost more than one pass, where the bin has many.
        if (histogram_[bin].count > problem_.vocabulary / 8U) {
            std::uint64_t* end = keys_;
            for (int word = 0; word < problem_.vocabulary; ++word) {
                *end = KeyOf(FloatAt(logits_, word), word);
                end += static_cast<int>(bins_[word] == bin);
            }
            return end;
        }
        int word = -1;
        return std::generate_n(keys_, histogram_[bin].count, [&] {
            word = kernels_.findBin(bins_, word + 1, static_cast<std::uint16_t>(bin));
            return KeyOf(FloatAt(logits_, word), word);
        });
    }

    // One radix pass: cuts the keys' range into equal parts, and keeps the keys of the target's part. Adds
    // the better parts to `before`, and returns the keys' new end.
    std::uint64_t* Narrow(std::uint64_t* end, Target target, Totals& before) {
        constexpr int kPartBits = 8;
        std::uint64_t best = 0;
        std::uint64_t worst = UINT64_MAX;
        for (const std::uint64_t* key = keys_; key < end; ++key) {
            best = std::max(best, *key);
            worst = std::min(worst, *key);
        }
        const int shift = std::max(0, static_cast<int>(std::bit_width(best - worst)) - kPartBits);
        const auto partOf = [=](std::uint64_t key) { return (best - key) >> shift; };

        std::array<Totals, 1 << kPartBits> parts{};
        alignas(64) std::array<float, kChunkWords> logits;
        alignas(64) std::array<std::uint32_t, kChunkWords> weights;
        alignas(64) std::array<std::uint16_t, kChunkWords> bins;
        for (std::int64_t first = 0; first < end - keys_; first += kChunkWords) {
            const std::uint64_t* keys = keys_ + first;
            const auto count = static_cast<int>(std::min<std::int64_t>(kChunkWords, end - keys));
            std::transform(keys, keys + count, logits.begin(), LogitOf);
            kernels_.weigh(logits.data(), count, draw_.Scaling(), 0, weights.data(), bins.data());
            for (int i = 0; i < count; ++i)
                parts[partOf(keys[i])] = parts[partOf(keys[i])] + Totals{weights[i], 1};
        }
        const std::size_t part = FindPart(parts, target, before);
        return std::remove_if(keys_, end, [=](std::uint64_t key) { return partOf(key) != part; });
    }

    // Returns the part that holds the target, and adds those before it to `before`.
    static int FindPart(std::span<const Totals> parts, Target target, Totals& before) {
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
    std::array<Totals, kBins> histogram_{};
};

void DrawRow(const Problem& problem, std::int64_t row, std::uint16_t* bins, std::uint64_t* keys) {
    const RowDraw draw(problem, row, FloatAt(problem.candidateLogits(row), 0));
    if (draw.TakesBest()) return draw.WriteBest();
    if (!problem.ReadsWholeRows()) return DrawRowFromCandidates(problem, row, draw);
    WholeRow(problem, row, draw, bins, keys).Draw();
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const std::int64_t words = problem.rows * (problem.ReadsWholeRows() ? problem.vocabulary : problem.topK);
    const int threads = core::ThreadsFor(std::min(words / kMinThreadWords, problem.rows));
    // Each thread's bins start a cache line, and end with the 64 bytes that a vector load may run into.
    const std::int64_t pitch =
        problem.ReadsWholeRows() ? math::RoundUp<std::int64_t>(problem.vocabulary, 32) + 32 : 0;
    auto* const bins = stages.NewArray<std::uint16_t>(threads * pitch);
    auto* const keys = stages.NewArray<std::uint64_t>(threads * pitch);
    if (!stages.IsRunning()) return;
    core::InParallel(threads, [&](core::Worker worker) {
        for (std::int64_t row = worker.First(problem.rows); row < worker.End(problem.rows); ++row)
            DrawRow(problem, row, bins + worker.rank * pitch, keys + worker.rank * pitch);
    });
}

}  // namespace kbest::sampling
