// The C++ type of a tensor that is computed in float.
#pragma once

#include <kbest/dtype.h>

#include <type_traits>

namespace kbest::math {

// As DispatchDataType, for a type that was checked to be f32, f16 or bf16.
template <class Function>
decltype(auto) DispatchFloatType(TENSOR_DATA_TYPE type, Function&& function) {
    if (type == X_FLOAT16) return function(std::type_identity<Float16>{});
    if (type == X_BFLOAT16) return function(std::type_identity<BFloat16>{});
    return function(std::type_identity<float>{});
}

}  // namespace kbest::math
