#include "matmul/dense/front.h"

#include <algorithm>
#include <limits>

namespace kbest::dense {
namespace {

constexpr std::int64_t kMaxSize = std::numeric_limits<int>::max();

}  // namespace

void CheckSizes(const core::Call& call, std::int64_t outputs) {
    const std::int64_t largest = std::max({outputs, call.Length(), call.Input().unitNum / call.Length()});
    if (largest > kMaxSize)
        call.Fail("the rows, their width or the outputs number ", largest, " but the limit is ", kMaxSize);
}

}  // namespace kbest::dense
