// A projection of a few rows on the host. It reads each word's weights once, where they lie, so a shortlist
// needs no gathering. A BLAS would first copy them all into its own order.
#include <algorithm>
#include <cmath>

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/numbers.h"
#include "core/threads.h"
#include "matmul/project/cpu/kernels.h"
#include "matmul/project/problem.h"

namespace kbest::project {
namespace {

using namespace cpu;

constexpr std::int64_t kMinThreadProducts = 1 << 18;
// Rows are multiplied so many at a time, which bounds the scratch and keeps them in the cache.
constexpr std::int64_t kBlockRows = 64;

class Projector {
public:
    // `hidden` holds a block of rows as dense floats, and `room` has a tile's weights.
    Projector(const Dots& dots, std::int64_t firstRow, const float* hidden, float* room)
        : dots_(dots), firstRow_(firstRow), hidden_(hidden), room_(room) {}

    void RunTile(std::int64_t first) const {
        const std::int64_t width = dots_.hidden.length;
        Tile tile{};
        tile.aheadBytes = dots_.weight.strides.along == 1 ? UnitSize(dots_.weight.type) : 0;
        for (int i = 0; i < kTileWords; ++i) {
            tile.weights[i] = WeightsOf(ValidWord(first + i), room_ + i * width);
            tile.ahead[i] =
                static_cast<const char*>(dots_.weight(ValidWord(first + kTileWords + i)).Bytes(0));
        }
        const std::int64_t rows = std::min(kBlockRows, dots_.hidden.RowCount() - firstRow_);
        for (std::int64_t row = 0; row < rows; row += kTileRows) {
            // A tile that reaches past the end repeats the last row or word.
            for (int i = 0; i < kTileRows; ++i)
                tile.hidden[i] = hidden_ + std::min(row + i, rows - 1) * width;
            kernel_(tile, width);
            for (int i = 0; i < kTileRows && row + i < rows; ++i) Write(row + i, first, tile.sums[i]);
        }
    }

private:
    // -1 for a bad entry of the shortlist.
    [[nodiscard]] std::int64_t WordAt(std::int64_t i) const {
        const std::int64_t word = dots_.shortlist.IsPresent() ? dots_.shortlist(0).Index(i) : i;
        return word >= 0 && word < dots_.weight.outer ? word : -1;
    }

    [[nodiscard]] std::int64_t ValidWord(std::int64_t i) const {
        return std::max<std::int64_t>(WordAt(std::min(i, dots_.logits.length - 1)), 0);
    }

    const float* WeightsOf(std::int64_t word, float* room) const {
        const core::Row row = dots_.weight(word);
        if (row.type == X_FLOAT && row.stride == 1) return row.Address<float>();
        core::WidenRun(row.type, row.Bytes(0), row.stride, dots_.weight.length, room);
        return room;
    }

    void Write(std::int64_t row, std::int64_t first, const float* sums) const {
        const core::Row logits = dots_.logits[firstRow_ + row];
        for (std::int64_t i = 0; i < kTileWords && first + i < dots_.logits.length; ++i) {
            const std::int64_t word = WordAt(first + i);
            const float bias = word >= 0 && dots_.bias.IsPresent() ? core::FloatAt(dots_.bias(word)) : 0;
            core::SetFloat(logits, first + i, word >= 0 ? sums[i] + bias : NAN);
        }
    }

    const Dots& dots_;
    std::int64_t firstRow_;
    const float* hidden_;
    float* room_;
    TileKernel kernel_ = ChooseTileKernel();
};

}  // namespace

void RunCpu(core::Stages& stages, const Dots& dots) {
    const std::int64_t rows = std::min(kBlockRows, dots.hidden.RowCount());
    const std::int64_t width = dots.hidden.length;
    const std::int64_t tiles = math::CeilDiv<std::int64_t>(dots.logits.length - dots.first, kTileWords);
    const int threads = core::ThreadsFor(tiles * kTileWords * std::max<std::int64_t>(rows, kTileRows) *
                                         width / kMinThreadProducts);
    auto* const hidden = stages.NewArray<float>(rows * width);
    auto* const rooms = stages.NewArray<float>(std::int64_t{threads} * kTileWords * width);
    if (!stages.IsRunning()) return;

    for (std::int64_t first = 0; first < dots.hidden.RowCount(); first += rows) {
        for (std::int64_t row = 0; row < std::min(rows, dots.hidden.RowCount() - first); ++row)
            core::WidenRun(dots.hidden.type, dots.hidden[first + row].Bytes(0), dots.hidden.strides.along,
                           width, hidden + row * width);
        core::InParallel(threads, [&](core::Worker worker) {
            const Projector projector(dots, first, hidden,
                                      rooms + std::int64_t{worker.rank} * kTileWords * width);
            for (std::int64_t tile = worker.First(tiles), end = worker.End(tiles); tile < end; ++tile)
                projector.RunTile(dots.first + tile * kTileWords);
        });
    }
}

}  // namespace kbest::project
