// What both kernels of Dense know of a problem, and how its parts' columns are dealt out to tiles.
#pragma once

#include <kbest/block/warp.cuh>

#include "core/held.cuh"
#include "core/math/integer.h"
#include "core/math/packs.cuh"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {

using Quad = math::Pack<float, kQuadItems>;

// One part of the output's columns, or the gate.
struct ColumnRange {
    const void* weights = nullptr;
    std::int64_t pitch = 0;
    core::Row bias = {};
    int columns = 0;
    int firstColumn = 0;  // in the output
    int firstTile = 0;
    const float* slopes = nullptr;  // these two are a deferred norm's
    const float* shifts = nullptr;
};

// A block computes one tile of the output. No tile spans two parts.
struct Tiling {
    // With a gate, half of a tile's columns of weights are the gate's.
    Tiling(const Problem& problem, int tileRows, int tileColumns)
        : input(problem.input),
          residual(problem.residual),
          output(problem.output),
          gate(RangeOf(problem, problem.gate, 0, 0)),
          applied(problem.residualNorm.IsPresent() ? problem.residualNorm : problem.inputNorm),
          next(problem.nextNorm),
          gained(problem.gained),
          nextGains(ItemsOf(problem.nextNorm.norm.gain)),
          isNormOnResidual(problem.residualNorm.IsPresent()),
          scale(problem.inputNorm.IsPresent() ? 1 / problem.inputNorm.gainScale : problem.scale),
          activation(problem.activation),
          rowTiles(static_cast<int>(math::CeilDiv(problem.output.outer, tileRows))),
          isConstant(gate.weights == nullptr || problem.gate.weight.isConstant) {
        int columns = 0;
        for (int i = 0; i < kMostParts; ++i) {
            parts[i] = RangeOf(problem, problem.parts[i], columns, columnTiles);
            if (parts[i].weights == nullptr) continue;
            isConstant &= problem.parts[i].weight.isConstant;
            columns += parts[i].columns;
            columnTiles += static_cast<int>(math::CeilDiv<std::int64_t>(
                parts[i].columns, tileColumns / (gate.weights != nullptr ? 2 : 1)));
        }
    }

    [[nodiscard]] std::int64_t Blocks() const { return std::int64_t{rowTiles} * columnTiles; }

    // Blocks that share their weights are neighbours, so that all but the first find them in L2.
    [[nodiscard]] __device__ int RowTile(unsigned tile) const { return static_cast<int>(tile % rowTiles); }
    [[nodiscard]] __device__ int ColumnTile(unsigned tile) const { return static_cast<int>(tile / rowTiles); }
    [[nodiscard]] __device__ const ColumnRange& Part(unsigned tile) const {
        const int column = ColumnTile(tile);
        return parts[column >= parts[2].firstTile ? 2 : column >= parts[1].firstTile ? 1 : 0];
    }

    core::Table input, residual, output;
    ColumnRange parts[kMostParts], gate;
    DeferredNorm applied, next;
    core::Table gained;
    const float* nextGains;
    bool isNormOnResidual;
    float scale;
    Activation activation;
    int rowTiles;
    int columnTiles = 0;
    bool isConstant;

private:
    static const float* ItemsOf(const core::Row& row) {
        return row.data != nullptr ? row.Address<float>() : nullptr;
    }

    static ColumnRange RangeOf(const Problem& problem, const Linear& linear, int firstColumn, int firstTile) {
        const core::Table& matrix = linear.weight.matrix;
        const bool isOnInput = problem.inputNorm.IsPresent();
        const norm::Norm& onResidual = problem.residualNorm.norm;
        return {matrix.data,
                matrix.strides.outer,
                linear.bias,
                static_cast<int>(matrix.outer),
                firstColumn,
                firstTile,
                isOnInput ? linear.gainSums : ItemsOf(onResidual.gain),
                isOnInput ? linear.shiftSums : ItemsOf(onResidual.shift)};
    }
};

// One block's share.
struct Tile {
    const ColumnRange* part;
    int firstRow, rows;
    int firstColumn;  // in the part
    int columns;      // of the output, some of which may lie past the part's end
};

// A whole warp calls it, with the sizes that the tiling was made for.
__device__ inline Tile TileOf(const Tiling& tiling, unsigned number, int tileRows, int tileColumns) {
    const ColumnRange& part = tiling.Part(number);
    const int firstRow = tiling.RowTile(number) * tileRows;
    const int columns = tiling.gate.weights != nullptr ? tileColumns / 2 : tileColumns;
    return {&part, core::HeldAlike(firstRow),
            static_cast<int>(min(tiling.output.outer - firstRow, std::int64_t{tileRows})),
            core::HeldAlike((tiling.ColumnTile(number) - part.firstTile) * columns), columns};
}

// A thread's place in a table of floats, which moves down a column. It is held in registers.
struct RowWalker {
    std::byte* place;  // null for a table that is absent
    std::int64_t step;

    // A whole warp calls it, with the same `rowStep`.
    __device__ static RowWalker Of(const core::Table& table, std::int64_t row, std::int64_t column,
                                   int rowStep) {
        const int bytes = table.type == X_FLOAT ? 4 : 2;
        std::byte* const first = static_cast<std::byte*>(table.data) + (table(row).start + column) * bytes;
        return {core::Held(table.IsPresent() ? first : nullptr),
                core::HeldAlike(rowStep * table.strides.outer * bytes)};
    }

    [[nodiscard]] __device__ bool IsPresent() const { return place != nullptr; }
    template <class Item>
    [[nodiscard]] __device__ Item* As() const {
        return reinterpret_cast<Item*>(place);
    }
    __device__ void Advance() { place += step; }
};

}  // namespace kbest::dense
