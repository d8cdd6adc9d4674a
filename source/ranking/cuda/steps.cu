// The small passes of KthValue, TopKDistinct and TopKMerge as kernels.
#include "core/for_each.cuh"
#include "ranking/merge/steps.h"
#include "ranking/steps.h"

using kbest::core::ByItem;
using namespace kbest::ranking;

KBEST_FOR_EACH_KERNEL(ByItem<WriteItems>);
KBEST_FOR_EACH_KERNEL(ByItem<KeepTies>);
KBEST_FOR_EACH_KERNEL(ByItem<MarkRunStarts>);
KBEST_FOR_EACH_KERNEL(ByItem<WriteZero>);
KBEST_FOR_EACH_KERNEL(ByItem<CollectShards>);
KBEST_FOR_EACH_KERNEL(ByItem<WriteByRank>);
KBEST_FOR_EACH_KERNEL(ByItem<OrderByIndex>);
KBEST_FOR_EACH_KERNEL(ByItem<WriteWinners>);
