// One element of any type, to and from a number.
#pragma once

#include <kbest/xtensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace kbest {

// The first UnitSize bytes hold the element.
using ElementBytes = std::array<std::byte, 8>;

// It holds every value of every type exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

// `element` need not be aligned.
Number Decode(TENSOR_DATA_TYPE type, const void* element);

// A floating type rounds the value. An integer type must hold it exactly, or these throw in `op`'s name.
ElementBytes Encode(const char* op, TENSOR_DATA_TYPE type, Number value);
std::int64_t ToInt64(const char* op, Number value);

void CheckFloating(const char* op, const XTensor& tensor);
void CheckInteger(const char* op, const XTensor& tensor);

}  // namespace kbest
