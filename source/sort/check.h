// The checks that Sort, KthValue and TopKDistinct share.
#pragma once

#include <cstdint>

#include "front/call.h"

namespace kbest::sort {

enum Slot : std::uint8_t { kInput, kValues, kIndex, kCount };

// That the rows are short enough for an int32 index, and least <= k <= their length.
inline void CheckK(const front::Call& call, std::int64_t k, std::int64_t least) {
    if (k < least) call.Fail("k is ", k, " but must be at least ", least);
    if (k > call.Length()) {
        call.Fail("k is ", k, " but dim ", call.Dim(), " of shape ", call.Input().ShapeString(), " has only ",
                  call.Length(), call.Length() == 1 ? " item" : " items");
    }
    call.RequireIntLength();
}

// `index` may be null.
inline void AddOutputs(front::Call& call, XTensor* b, XTensor* index, front::Along along,
                       front::InPlace inPlace = front::InPlace::kNever) {
    call.Write(kValues, b, "the values output", along, inPlace);
    call.RequireInputType(kValues);
    if (index == nullptr) return;
    call.Write(kIndex, index, "the index output", along);
    call.RequireIndexType(kIndex);
}

}  // namespace kbest::sort
