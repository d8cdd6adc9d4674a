// Dense's own kernels. Unlike a call of cuBLAS, each holds the whole epilogue, starts early, and can be a
// node of a graph. Both need the rows of the input and of the weights to be aligned to 16 bytes.
#pragma once

#include <optional>

#include "matmul/dense/stage.h"

namespace kbest::dense {

inline constexpr int kQuadItems = 4;
inline constexpr int kMomentLanes = 16;  // that write one pair of moments, each with one item or one quad
static_assert(kLeastMomentColumns <= kMomentLanes, "the scratch for moments is sized by the former");

// For few rows: a block's warps split the inputs, and hold them in registers. It also applies a norm.
struct FewRowsPlan {
    int columnFragments = 1;  // of 16 columns
    int rowFragments = 1;     // of 8 rows
    int warps = 4;
    std::int64_t blocks = 0;
};

// Nothing if the norm is of a kind or a width that the kernel cannot hold. Deferred norms need one fragment
// of rows.
std::optional<FewRowsPlan> PlanFewRows(const Problem& problem, const DeviceLimits& gpu);
void RunFewRows(const Problem& problem, const FewRowsPlan& plan, CUstream_st* stream);

// For 16-bit types on Hopper: a block's warpgroups split a tile's columns, and the operands pass through
// shared memory.
inline constexpr int kSlabItems = 64;  // the inputs that are copied and multiplied together
inline constexpr int kSlabRowBytes = 2 * kSlabItems;
inline constexpr int kPanelColumns = 64;  // a warpgroup's
inline constexpr int kLeastTileRows = 16;
inline constexpr int kMostTileRows = 128;

struct WarpgroupPlan {
    int rows = kLeastTileRows;  // of a tile: a power of two
    int panels = 1;             // or 2
    int splits = 1;             // the blocks that share a tile: a power of two, and at most a row's slabs
    int stages = 2;             // the slabs in the ring: at least 2
    bool prefetches = false;    // the weights that do not fit the ring, to L2

    [[nodiscard]] int StageBytes() const { return (rows + panels * kPanelColumns) * kSlabRowBytes; }
};

// Nothing on another card, or for an output or a residual that cannot be moved in quads. The problem's norm
// and the type of its input are not looked at.
std::optional<WarpgroupPlan> PlanWarpgroups(const Problem& problem, const DeviceLimits& gpu);
// The problem has no norm, and an input of the weights' type.
void RunWarpgroups(const Problem& problem, const WarpgroupPlan& plan, CUstream_st* stream);

}  // namespace kbest::dense
