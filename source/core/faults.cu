#include "core/faults.h"
#include "core/for_each.cuh"

KBEST_FOR_EACH_KERNEL(kbest::core::RangeCheck);
