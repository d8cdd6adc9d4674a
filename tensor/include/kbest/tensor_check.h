// NiuTensor's helpers for tests.
#pragma once

#include <kbest/export.h>
#include <kbest/xtensor.h>

#include <cstdint>

namespace KBEST_EXPORT kbest {

// Whether the elements from offset `beg` to the end have the bytes of `expected`, on the host.
// `num` must be unitNum - beg.
bool _CheckData(const XTensor* tensor, const void* expected, std::int64_t num, std::int64_t beg = 0);

// The same for floating types, allowing an absolute error under `tolerance` or a relative one under 1e-4.
// NaN matches only NaN.
bool CheckDataNear(const XTensor* tensor, const void* expected, std::int64_t num, double tolerance,
                   std::int64_t beg = 0);
template <std::floating_point Real>
bool _CheckData(const XTensor* tensor, const void* expected, std::int64_t num, Real tolerance,
                std::int64_t beg = 0) {
    return CheckDataNear(tensor, expected, num, tolerance, beg);
}

// Writes 0, 1, 2, ... along `dim` of an integer tensor. A negative `dim` numbers all the elements.
void SetAscendingOrder(XTensor& tensor, int dim);

}  // namespace kbest
