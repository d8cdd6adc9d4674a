// Conversions to and from the 16-bit floats, on the host.
#pragma once

#include <kbest/dtype.h>
#include <kbest/export.h>

namespace KBEST_EXPORT kbest {

// Exact.
float ToFloat(Float16 value);
float ToFloat(BFloat16 value);

// Rounded once, to nearest with ties to even. What is too large becomes infinity, and NaN stays NaN.
Float16 ToFloat16(double value);
BFloat16 ToBFloat16(double value);

}  // namespace kbest
