// From a call's dtype to CUDA's type.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "contender.h"

namespace kbest::bench {

// Calls body(input, values) with typed pointers. The call must have passed RequireFloatRows.
template <class Body>
auto WithFloatType(const Call& call, Body body) {
    const auto as = [&]<class T>(T) {
        return body(static_cast<T*>(call.input), static_cast<T*>(call.values));
    };
    if (call.dataType == X_FLOAT16) return as(__half{});
    if (call.dataType == X_BFLOAT16) return as(__nv_bfloat16{});
    return as(float{});
}

}  // namespace kbest::bench
