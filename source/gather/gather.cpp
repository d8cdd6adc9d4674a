// Gather's front: check, and lay all three tensors over the output's axes.
#include <kbest/devices.h>
#include <kbest/gather.h>
#include <kbest/tensor_view.h>
#include <kbest/trace.h>

#include <algorithm>

#include "front/check.h"
#include "gather/problem.h"

namespace kbest {
namespace gather {
namespace {

constexpr const char* kOperator = "Gather";

struct Call {
    Call(const XTensor* s, const XTensor* picks, const Context& myContext)
        : source{s, "the source"}, index{picks, "the index"}, context(myContext) {
        front::CheckReadable(kOperator, source);
        front::CheckReadable(kOperator, index);
        front::CheckSameDevice(kOperator, index, source);
        front::CheckIndexType(kOperator, picks->dataType, index.name);
        front::CheckContext(kOperator, context, source);
    }

    void PrepareOutput(XTensor* t, const Shape& shape) const {
        front::PrepareOutput(kOperator, t, shape, source, context);
        front::CheckApart(kOperator, {t, front::kOutputName}, source);
        front::CheckApart(kOperator, {t, front::kOutputName}, index);
    }

    // The output is not empty.
    void Run(front::Loop loop, int dim, XTensor& t) const {
        const TraceRange range(kOperator);
        const XTensor& s = *source.tensor;
        const DeviceGuard guard(s.devID);
        loop.Fuse();
        const Picks picks{.source = s.data,
                          .index = index.tensor->data,
                          .output = t.data,
                          .unitSize = s.unitSize,
                          .indexIs64 = index.tensor->dataType == X_INT64,
                          .n = s.dimSize[dim],
                          .stride = s.strides[dim],
                          .faultFlag = context.GetFaultFlag(s.devID)};
        if (s.devID < 0) return RunCpu(loop, picks);
        if constexpr (KBEST_WITH_CUDA) RunCuda(loop, picks, context.stream.HandleFor(s.devID));
    }

    front::Named source;
    front::Named index;
    const Context& context;
};

Shape ShapeOfRows(const XTensor& s, const XTensor& index) {
    const int order = index.order + s.order - 1;
    if (order > kMaxOrder) {
        front::Fail(kOperator, "rows of shape ", s.ShapeString(), " at an index of shape ",
                    index.ShapeString(), " give ", order, " axes but the limit is ", kMaxOrder);
    }
    std::int64_t sizes[kMaxOrder] = {};
    std::copy(s.dimSize + 1, s.dimSize + s.order, std::copy_n(index.dimSize, index.order, sizes));
    return {order, sizes, kOperator};
}

// The index's own axis that lies along an axis of the source, or -1.
int IndexAxis(const XTensor& index, int dim, int axis) {
    if (index.order == 1) return axis == dim ? 0 : -1;
    return axis < index.order ? axis : -1;
}

void CheckIndexShape(const XTensor& s, const XTensor& index, int dim) {
    bool fits = index.order == 1 || (index.order > dim && index.order <= s.order);
    for (int axis = 0; fits && index.order > 1 && axis < index.order; ++axis)
        fits = axis == dim || index.dimSize[axis] == 1 || index.dimSize[axis] == s.dimSize[axis];
    if (fits) return;
    front::Fail(kOperator, "the index has shape ", index.ShapeString(), " but dim ", dim, " of shape ",
                s.ShapeString(),
                " needs a vector, or the source's first axes at least up to that dim, with the source's size "
                "or 1 on the others");
}

}  // namespace
}  // namespace gather

void _Gather(const XTensor* s, XTensor* t, const XTensor* index, const GatherOptions& options) {
    const gather::Call call(s, index, options.context);
    NormalizeDim(gather::kOperator, 0, s->GetShape());
    const Shape shape = gather::ShapeOfRows(*s, *index);
    const bool isFlat = t != nullptr && t->order == s->order;
    call.PrepareOutput(t, isFlat ? s->GetShape().With(0, index->unitNum) : shape);
    if (t->unitNum == 0) return;

    // Splitting an axis never needs a copy.
    const XTensor rows = ReshapeView(*t, shape);
    front::Loop loop;
    for (int axis = 0; axis < rows.order; ++axis) {
        const bool isOfIndex = axis < index->order;
        loop.Add(shape[axis], {isOfIndex ? 0 : s->strides[axis - index->order + 1],
                               isOfIndex ? index->strides[axis] : 0, rows.strides[axis]});
    }
    call.Run(loop, 0, *t);
}

void detail::GatherAlong(const XTensor* s, XTensor* t, const XTensor* index, int dim,
                         const GatherOptions& options) {
    const gather::Call call(s, index, options.context);
    dim = NormalizeDim(gather::kOperator, dim, s->GetShape());
    gather::CheckIndexShape(*s, *index, dim);
    call.PrepareOutput(t, s->GetShape().With(dim, index->dimSize[gather::IndexAxis(*index, dim, dim)]));
    if (t->unitNum == 0) return;

    front::Loop loop;
    for (int axis = 0; axis < t->order; ++axis) {
        const int own = gather::IndexAxis(*index, dim, axis);
        const bool indexMoves = own >= 0 && index->dimSize[own] > 1;
        loop.Add(t->dimSize[axis], {axis == dim ? 0 : s->strides[axis], indexMoves ? index->strides[own] : 0,
                                    t->strides[axis]});
    }
    call.Run(loop, dim, *t);
}

void Gather(InputTensor s, OutputTensor t, InputTensor index, const GatherOptions& options) {
    _Gather(s.tensor, t.tensor, index.tensor, options);
}

XTensor Gather(InputTensor s, InputTensor index, const GatherOptions& options) {
    XTensor t;
    _Gather(s.tensor, &t, index.tensor, options);
    return t;
}

}  // namespace kbest
