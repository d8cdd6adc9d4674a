// The passes of the attention fronts as kernels.
#include "core/for_each.cuh"
#include "core/team.cuh"
#include "layers/attention/front/tasks.h"

KBEST_TEAM_KERNEL(kbest::attention::CopyBuckets);
KBEST_TEAM_KERNEL(kbest::attention::ClaimQueries);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::attention::SpanOfQuery>);
KBEST_TEAM_KERNEL(kbest::attention::SpansOfStep);
