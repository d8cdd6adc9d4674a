#include "decode/read_rules.h"

#include <algorithm>

namespace kbest::decode {

Table ReadLists(core::Arguments& arguments, core::Named tensor, core::Types types) {
    arguments.Read(tensor, types);
    const XTensor& logits = *arguments.First().tensor;
    const XTensor& lists = *tensor.tensor;
    const int rowAxes = lists.order - 1;
    if (rowAxes >= 0 && rowAxes < logits.order &&
        std::equal(lists.dimSize, lists.dimSize + rowAxes, logits.dimSize))
        return core::TableOf(lists, rowAxes);
    std::string shapes = "[m]";
    std::string rows;
    for (int axis = 0; axis + 1 < logits.order; ++axis) {
        rows += MakeMessage(logits.dimSize[axis], ", ");
        shapes += MakeMessage(axis + 2 < logits.order ? ", [" : " or [", rows, "m]");
    }
    arguments.Fail(tensor.name, " has shape ", lists.ShapeString(), " but must be ", shapes);
}

void CheckMask(const core::Arguments& arguments, const XTensor& mask) {
    const std::int64_t words = arguments.First().tensor->GetDim(-1);
    const std::int64_t groups = (words + 31) / 32;
    // A grammar engine may size its mask for a padded vocabulary. But a mask with an entry for each
    // word is surely one of flags, passed by mistake.
    const bool isPerWord = mask.GetDim(-1) >= words && words > 64;
    if (mask.GetDim(-1) >= groups && !isPerWord) return;
    arguments.Fail(kMaskName, " has shape ", mask.ShapeString(), " but must have a bit for each of ", words,
                   " words, in ", groups, " entries of 32");
}

}  // namespace kbest::decode
