#include "core/for_each.cuh"
#include "core/team.cuh"
#include "transformer/loop/device_tasks.h"

KBEST_TEAM_KERNEL(kbest::transformer::BeginStep);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::PickScore>);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::TakeChoices>);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::PackRows>);
