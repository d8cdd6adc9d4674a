#include "core/for_each.cuh"
#include "transformer/forward/item_steps.h"

KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::Rotate>);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::StoreInCache>);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::transformer::ConnectLayers>);
