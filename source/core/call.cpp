#include "core/call.h"

#include <algorithm>
#include <limits>

namespace kbest::core {

Call::Call(const char* op, const XTensor* input, int dim, const Context& context, Types types)
    : Arguments(op, {input, "the input"}, context, types), tensors_{input} {
    // Building a Shape is left to the error.
    const int order = input->order;
    const bool isAxis = dim >= -order && dim < order;
    dim_ = isAxis ? (dim + order) % order : NormalizeDim(op, dim, input->GetShape());
}

void Call::Read(Slot slot, Named tensor, Along along, Types types) {
    Arguments::Read(tensor, types);
    Place(slot, tensor, along);
}

void Call::Write(Slot slot, Target target, const char* name, Along along, TENSOR_DATA_TYPE newType,
                 Types types) {
    if (target.isNew) Make(target, ShapeOf(along), newType);
    const Named output{target.tensor, name};
    const bool mayBeInput = slot == kOutput && along.kind == Along::kInputSize;
    Arguments::Write(output, types, mayBeInput ? &Input() : nullptr);
    Place(slot, output, along);
    const bool keepsDim = along.kind == Along::kNoAxis && along.size == 1;
    if (keepsDim && target.tensor->order != Input().order)
        Fail("keepDim is set but ", name, " has shape ", target.tensor->ShapeString(),
             ", which lacks that axis");
    outputs_[slot] = target.tensor;
}

void Call::WriteIndex(Slot slot, Target target, const char* name, Along along, TENSOR_DATA_TYPE option) {
    CheckType(Op(), target.isNew ? name : "indexType", option, kIndexTypes);
    Write(slot, target, name, along, option, kIndexTypes);
    if (option != X_INT) CheckTypeOption(Op(), "indexType", option, {target.tensor, name});
}

void Call::WriteSelection(Target values, Target index, Along along, TENSOR_DATA_TYPE indexType) {
    Write(kOutput, values, kValuesName, along, Input().dataType);
    CheckSameType(Op(), {values.tensor, kValuesName}, First());
    if (index.tensor != nullptr) WriteIndex(kIndex, index, kIndexName, along, indexType);
}

void Call::RequireIntLength() const {
    constexpr std::int64_t kMaxLength = std::numeric_limits<std::int32_t>::max();
    if (Length() <= kMaxLength) return;
    Fail("dim ", dim_, " of shape ", Input().ShapeString(), " has ", Length(), " items but the limit is ",
         kMaxLength);
}

void Call::RequireK(std::int64_t k, std::int64_t least) const {
    CheckAtLeast(Op(), "k", k, least);
    if (k > Length()) {
        Fail("k is ", k, " but dim ", dim_, " of shape ", Input().ShapeString(), " has only ", Length(),
             Length() == 1 ? " item" : " items");
    }
    RequireIntLength();
}

Shape Call::ShapeOf(Along along) const {
    if (along.kind != Along::kNoAxis || along.size == 1)
        return Input().GetShape().With(dim_, SizeAtDim(along));
    std::int64_t sizes[kMaxOrder] = {};
    std::copy(Input().dimSize + dim_ + 1, Input().dimSize + Input().order,
              std::copy_n(Input().dimSize, dim_, sizes));
    return {Input().order - 1, sizes, Op()};
}

bool Call::WritesNothing() const {
    return std::ranges::all_of(
        outputs_, [](const XTensor* output) { return output == nullptr || output->unitNum == 0; });
}

void Call::Place(Slot slot, Named tensor, Along along) {
    if (!Fits(*tensor.tensor, along)) {
        const Shape shape = Input().GetShape();
        Fail(tensor.name, " has shape ", tensor.tensor->ShapeString(), " but ",
             along.kind == Along::kOwnSize ? MakeMessage(along.sizeName, " = ", along.size, " along ") : "",
             "dim ", dim_, " of shape ", shape.ToString(), " needs ",
             shape.With(dim_, SizeAtDim(along)).ToString(),
             along.kind == Along::kNoAxis ? ", with or without that dim" : "");
    }
    tensors_[slot] = tensor.tensor;
    isOnePerRow_[slot] = along.kind == Along::kNoAxis;
}

bool Call::Fits(const XTensor& tensor, Along along) const {
    const XTensor& a = Input();
    const bool lacksAxis = along.kind == Along::kNoAxis && tensor.order == a.order - 1;
    if (!lacksAxis && (tensor.order != a.order || tensor.dimSize[dim_] != SizeAtDim(along))) return false;
    for (int axis = 0; axis < a.order; ++axis) {
        if (axis != dim_ && tensor.dimSize[OwnAxis(tensor, axis)] != a.dimSize[axis]) return false;
    }
    return true;
}

std::int64_t Call::SizeAtDim(Along along) const {
    if (along.kind == Along::kInputSize) return Length();
    return along.kind == Along::kOwnSize ? along.size : 1;
}

}  // namespace kbest::core
