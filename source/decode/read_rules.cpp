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
    const std::string first = MakeMessage("[", logits.dimSize[0], ", ");
    arguments.Fail(tensor.name, " has shape ", lists.ShapeString(), " but must be [m]",
                   logits.order > 2 ? MakeMessage(", ", first, "m] or ", first, logits.dimSize[1], ", m]")
                                    : MakeMessage(" or ", first, "m]"));
}

Table ReadBias(core::Arguments& arguments, const XTensor& bias) {
    const Table table = ReadLists(arguments, {&bias, "logitBias"}, core::kFloatTypes);
    const std::int64_t words = arguments.First().tensor->GetDim(-1);
    if (bias.GetDim(-1) != words)
        arguments.Fail("logitBias has shape ", bias.ShapeString(), " but there are ", words, " words");
    return table;
}

}  // namespace kbest::decode
