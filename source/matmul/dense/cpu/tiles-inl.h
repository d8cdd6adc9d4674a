// The two register tiles: one for panels, and one for weights that lie output after output. Compiled once for
// each Highway target. Every loop over a tile is unrolled, since its sums must stay in registers.
#if defined(KBEST_DENSE_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_DENSE_TILES_INL_H
#undef KBEST_DENSE_TILES_INL_H
#else
#define KBEST_DENSE_TILES_INL_H
#endif

#include <utility>

#include "core/math/floats-inl.h"
#include "matmul/dense/cpu/multipliers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::dense::cpu::HWY_NAMESPACE {

inline constexpr bool kHasManyRegisters = KBEST_VECTOR_REGISTERS == 32;
inline constexpr int kMostVectors = 4;  // side by side in a tile of panels

// Asks for the lines that a tile as wide as a strip will read a little later. After the `left` lines of each
// panel comes the next block.
template <int kLines>
HWY_INLINE void LookAlong(const std::byte* lines, std::int64_t panelPitch, std::int64_t left) {
    // On Zen 5, half as far is too late, and twice as far crowds the level 1 cache.
    constexpr std::int64_t kLinesAhead = 32;
    const std::int64_t distance =
        kLinesAhead * kLineBytes + (left > kLinesAhead ? 0 : (kStripPanels - 1) * panelPitch);
#pragma GCC unroll 4
    for (int panel = 0; panel < kStripPanels; ++panel)
        Prefetch<core::Cache::kLevel1>(lines, distance + panel * panelPitch, kLines * kLineBytes);
}

template <class Multiplier, int kRows>
void MultiplyPanels(const TileRows& rows, const PanelBlock& block) {
    using Sum = typename Multiplier::Sum;
    // Few rows need a wider tile, or each product would wait for the one before.
    constexpr int kVectors = kHasManyRegisters || kRows <= 2 ? kMostVectors : 2;
    constexpr int kVectorBytes = HWY_LANES(Sum) * sizeof(Sum);
    constexpr int kPanels = std::max<int>(1, kVectors * kVectorBytes / kLineBytes);
    constexpr int kStepLines = kPanels * Multiplier::kLines;
    // Fewer rows outrun so short a look-ahead, and the tallest tile has no register to spare.
    constexpr bool kMayLookAlong = kPanels == kStripPanels && kRows >= 3 && kRows < kMostTileRows;
    const Tag<Sum> d;
    const auto [allInputs, inputPitch, allSums, sumPitch, startsSums] = rows;
    auto [allLines, linePitch, panelPitch, depth, columns, ahead, aheadPitch, isStreamed] = block;

    const std::int64_t bytes = math::RoundUp<std::int64_t>(columns * sizeof(Sum), kLineBytes);
    for (std::int64_t byte = 0; byte < bytes; byte += kVectors * kVectorBytes) {
        Vector<Sum> sums[kRows][kVectors];
        std::byte* const place = allSums + byte;
#pragma GCC unroll 24
        for (int i = 0; i < kRows * kVectors; ++i) {
            const int row = i / kVectors, v = i % kVectors;
            sums[row][v] =
                startsSums ? hn::Zero(d) : LoadWords<Sum>(place + row * sumPitch + v * kVectorBytes);
        }

        const std::byte* lines = allLines + byte / kLineBytes * panelPitch + byte % kLineBytes;
        const std::byte* inputs = allInputs;
        for (std::int64_t left = depth; left > 0; left -= Multiplier::kLines) {
            if (kMayLookAlong && isStreamed) {
                LookAlong<Multiplier::kLines>(lines, panelPitch, left);
            } else {
                Prefetch<core::Cache::kLevel1>(nullptr, ahead, kStepLines * kLineBytes);
                ahead += kStepLines * aheadPitch;
            }
#pragma GCC unroll 4
            for (int pass = 0; pass < Multiplier::kPasses; ++pass, inputs += Multiplier::kInputBytes) {
                decltype(Multiplier::Weights(lines, 0, 0)) weights[kVectors];
#pragma GCC unroll 4
                for (int v = 0; v < kVectors; ++v) {
                    const int offset = v * kVectorBytes;
                    weights[v] = Multiplier::Weights(
                        lines + offset / kLineBytes * panelPitch + offset % kLineBytes, linePitch, pass);
                }
#pragma GCC unroll 6
                for (int row = 0; row < kRows; ++row) {
                    const auto input = Multiplier::Input(inputs + row * inputPitch);
#pragma GCC unroll 4
                    for (int v = 0; v < kVectors; ++v)
                        sums[row][v] = Multiplier::Add(sums[row][v], input, weights[v]);
                }
            }
            lines += Multiplier::kLines * linePitch;
        }

#pragma GCC unroll 24
        for (int i = 0; i < kRows * kVectors; ++i) {
            const int row = i / kVectors, v = i % kVectors;
            hn::Store(sums[row][v], d, reinterpret_cast<Sum*>(place + row * sumPitch + v * kVectorBytes));
        }
    }
}

inline constexpr int kRunRows = 4;

#if HWY_TARGET != HWY_SCALAR
// Adds the 16-byte blocks of a vector, and stores the one that results.
template <class D>
HWY_INLINE void StoreSumOfBlocks(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
    if constexpr (hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) == 16) {
        hn::StoreU(v, d, to);
    } else {
        const hn::Half<D> half;
        StoreSumOfBlocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), to);
    }
}

template <class T>
HWY_INLINE Vector<T> Fold(Vector<T> a, Vector<T> b) {
    return hn::Add(hn::InterleaveLower(Tag<T>(), a, b), hn::InterleaveUpper(Tag<T>(), a, b));
}
#endif

// The sums of the lanes of four vectors. Each is added in the same order, whatever its place.
template <class T>
HWY_INLINE void SumLanes(Vector<T> a, Vector<T> b, Vector<T> c, Vector<T> d, T* totals) {
#if HWY_TARGET == HWY_SCALAR
    for (const auto& v : {a, b, c, d}) *totals++ = hn::GetLane(v);
#else
    if constexpr (sizeof(T) == 4) {
        StoreSumOfBlocks(Tag<T>(), Fold<T>(Fold<T>(a, c), Fold<T>(b, d)), totals);
    } else {
        StoreSumOfBlocks(Tag<T>(), Fold<T>(a, b), totals);
        StoreSumOfBlocks(Tag<T>(), Fold<T>(c, d), totals + 2);
    }
#endif
}

template <class T, class Item>
HWY_INLINE Vector<T> LoadItems(const Item* items) {
    if constexpr (std::is_same_v<T, Item>) {
        return hn::LoadU(Tag<T>(), items);
    } else {
        return math::HWY_NAMESPACE::LoadFloats(Tag<T>(), items);
    }
}

// The columns of one tile, from `first`.
template <class T, class Item, int kRows, int kColumns, bool kLooksAhead>
HWY_INLINE void MultiplyRunTile(const TileRows& rows, const RunBlock& block, std::int64_t first) {
    const Tag<T> d;
    Vector<T> sums[kRunRows][kColumns];
#pragma GCC unroll 24
    for (int i = 0; i < kRunRows * kColumns; ++i) sums[i / kColumns][i % kColumns] = hn::Zero(d);

    for (std::int64_t i = 0; i < block.depth; i += HWY_LANES(T)) {
        Vector<T> weights[kColumns];
#pragma GCC unroll 6
        for (int column = 0; column < kColumns; ++column) {
            weights[column] = LoadItems<T>(static_cast<const Item*>(block.runs[first + column]) + i);
            if (kLooksAhead) Prefetch(block.ahead[first + column], i * block.aheadItemBytes);
        }
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
            auto inputs = LoadWords<T>(rows.inputs + row * rows.inputPitch + i * sizeof(T));
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
            // Without this, GCC loads the inputs again for each column.
            asm("" : "+v"(inputs.raw));
#endif
#pragma GCC unroll 6
            for (int column = 0; column < kColumns; ++column)
                sums[row][column] = hn::MulAdd(inputs, weights[column], sums[row][column]);
        }
    }

#pragma GCC unroll 6
    for (int column = 0; column < kColumns; ++column) {
        T totals[kRunRows];
        SumLanes<T>(sums[0][column], sums[1][column], sums[2][column], sums[3][column], totals);
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row)
            reinterpret_cast<T*>(rows.sums + row * rows.sumPitch)[first + column] += totals[row];
    }
}

template <class T, class Item, int kRows>
void MultiplyRuns(const TileRows& allRows, const RunBlock& wholeBlock) {
    constexpr int kColumns = kHasManyRegisters ? kRunColumnMultiple : kRunColumnMultiple / 2;
    const TileRows rows = allRows;
    const RunBlock block = wholeBlock;
    for (int row = 0; row < kRows && rows.startsSums; ++row)
        std::memset(rows.sums + row * rows.sumPitch, 0, rows.sumPitch);
    for (std::int64_t first = 0, wait = block.turn; first < block.columns; first += kColumns) {
        if (wait-- == 0) {
            wait = block.turns - 1;
            MultiplyRunTile<T, Item, kRows, kColumns, true>(rows, block, first);
        } else {
            MultiplyRunTile<T, Item, kRows, kColumns, false>(rows, block, first);
        }
    }
}

template <class Multiplier, int... kPlaces>
constexpr Tiles<PanelBlock> PanelTiles(std::integer_sequence<int, kPlaces...> /*places*/) {
    return {Multiplier::kRows,
            std::max<int>(1, kMostVectors * HWY_LANES(float) / kPanelColumns),
            {MultiplyPanels<Multiplier, kPlaces + 1>...}};
}

template <class Multiplier>
constexpr Tiles<PanelBlock> PanelTiles() {
    return PanelTiles<Multiplier>(std::make_integer_sequence<int, Multiplier::kRows>());
}

template <class T, class Item>
constexpr Tiles<RunBlock> RunTiles() {
    return {kRunRows,
            0,
            {MultiplyRuns<T, Item, 1>, MultiplyRuns<T, Item, 2>, MultiplyRuns<T, Item, 3>,
             MultiplyRuns<T, Item, 4>}};
}

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
