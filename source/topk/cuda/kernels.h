// The launchers of the TopK kernels. Each enqueues its work for one batch of rows, and returns.
#pragma once

#include <cstddef>
#include <cstdint>

#include "topk/cuda/plan.h"
#include "topk/problem.h"

struct CUstream_st;

namespace kbest::topk {

// Rows [firstRow, firstRow + rows) of a problem. Row (o, j) has the number o * inner + j.
struct Batch {
    Problem problem;
    std::int64_t firstRow = 0;
    std::int64_t rows = 0;
    std::byte* scratch = nullptr;
    select::Ranking ranking = problem.Ranking();
};

void LaunchNetwork(const Batch& batch, const NetworkPlan& plan, CUstream_st* stream);
void LaunchHeap(const Batch& batch, const HeapPlan& plan, CUstream_st* stream);
void LaunchStripes(const Batch& batch, const StripesPlan& plan, CUstream_st* stream);
void LaunchSieve(const Batch& batch, const SievePlan& plan, CUstream_st* stream);

// Fills the scratch that the next two read.
void LaunchPyramid(const Batch& batch, const Pyramid& pyramid, CUstream_st* stream);
void LaunchBlockRadix(const Batch& batch, const BlockRadixPlan& plan, CUstream_st* stream);

// Leaves each row's best k in the plan's first item buffer, or in the outputs if they need no sorting.
void LaunchGridRadix(const Batch& batch, const SegmentedSortPlan& plan, CUstream_st* stream);
void LaunchSegmentedSort(const Batch& batch, const SegmentedSortPlan& plan, CUstream_st* stream);
void LaunchBucketSort(const Batch& batch, const SegmentedSortPlan& plan, CUstream_st* stream);

}  // namespace kbest::topk
