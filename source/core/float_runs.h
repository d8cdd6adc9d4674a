// Runs of float32, float16 or bfloat16 items to dense floats and back, in vectors on the host.
// The items and the floats must not overlap.
#pragma once

#include <kbest/dtype.h>

#include <cstdint>
#include <tuple>

namespace kbest::core {

// The storage of either 16-bit type.
using HalfBits = std::uint16_t;

template <class From, class To>
using Converter = void (*)(const From* from, To* to, std::int64_t length);
using Converters = std::tuple<Converter<float, float>, Converter<Float16, float>, Converter<BFloat16, float>,
                              Converter<float, Float16>, Converter<float, BFloat16>>;
const Converters& ChooseConverters();

// For contiguous items whose type is known at compile time.
template <class From, class To>
void ConvertRun(const From* from, To* to, std::int64_t length) {
    std::get<Converter<From, To>>(ChooseConverters())(from, to, length);
}

void WidenRun(TENSOR_DATA_TYPE type, const void* items, std::int64_t stride, std::int64_t length,
              float* wide);

// For the 16-bit types only.
void NarrowRun(TENSOR_DATA_TYPE type, const float* wide, std::int64_t length, void* items,
               std::int64_t stride);

}  // namespace kbest::core
