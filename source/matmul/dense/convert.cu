#include "core/for_each.cuh"
#include "matmul/dense/convert.h"

KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::dense::Convert>);
