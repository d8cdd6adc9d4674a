// What both kernels of Dense know of a problem, and how its parts' columns are dealt out to tiles.
#pragma once

#include "core/math/integer.h"
#include "matmul/dense/stage.h"

namespace kbest::dense {

// One part of the output's columns, or the gate.
struct ColumnRange {
    const void* weights = nullptr;
    std::int64_t pitch = 0;
    core::Row bias = {};
    int columns = 0;
    int firstColumn = 0;  // in the output
    int firstTile = 0;
};

// A block computes one tile of the output. No tile spans two parts.
struct Tiling {
    // With a gate, half of a tile's columns of weights are the gate's.
    Tiling(const Problem& problem, int tileRows, int tileColumns)
        : input(problem.input),
          residual(problem.residual),
          output(problem.output),
          gate(RangeOf(problem.gate, 0, 0)),
          scale(problem.scale),
          activation(problem.activation),
          rowTiles(static_cast<int>(math::CeilDiv(problem.output.outer, tileRows))),
          isConstant(gate.weights == nullptr || problem.gate.weight.isConstant) {
        int columns = 0;
        for (int i = 0; i < kMostParts; ++i) {
            parts[i] = RangeOf(problem.parts[i], columns, columnTiles);
            if (parts[i].weights == nullptr) continue;
            isConstant &= problem.parts[i].weight.isConstant;
            columns += parts[i].columns;
            columnTiles += static_cast<int>(math::CeilDiv<std::int64_t>(
                parts[i].columns, tileColumns / (gate.weights != nullptr ? 2 : 1)));
        }
    }

    [[nodiscard]] std::int64_t Blocks() const { return std::int64_t{rowTiles} * columnTiles; }

    // Blocks that share their weights are neighbours, so that all but the first find them in L2.
    [[nodiscard]] __device__ int RowTile() const { return static_cast<int>(blockIdx.x % rowTiles); }
    [[nodiscard]] __device__ int ColumnTile() const { return static_cast<int>(blockIdx.x / rowTiles); }
    [[nodiscard]] __device__ const ColumnRange& Part() const {
        return parts[ColumnTile() >= parts[2].firstTile ? 2 : ColumnTile() >= parts[1].firstTile ? 1 : 0];
    }

    core::Table input, residual, output;
    ColumnRange parts[kMostParts], gate;
    float scale;
    Activation activation;
    int rowTiles;
    int columnTiles = 0;
    bool isConstant;

private:
    static ColumnRange RangeOf(const Linear& linear, int firstColumn, int firstTile) {
        const core::Table& matrix = linear.weight.matrix;
        return {matrix.data, matrix.strides.outer, linear.bias, static_cast<int>(matrix.outer), firstColumn,
                firstTile};
    }
};

}  // namespace kbest::dense
