// SumDim's front.
#include <kbest/devices.h>
#include <kbest/sum_dim.h>
#include <kbest/tensor_copy.h>
#include <kbest/trace.h>

#include "front/check.h"
#include "matmul/add.h"

namespace kbest {
namespace {

constexpr const char* kOperator = "SumDim";

// The distance between the elements of a tensor that stands for a vector.
std::int64_t VectorStride(const XTensor& b) {
    front::Loop loop;
    std::int64_t position = 1;
    for (int axis = b.order - 1; axis >= 0; position *= b.dimSize[axis--])
        loop.Add(b.dimSize[axis], {.first = b.strides[axis], .output = position});
    loop.Fuse();
    if (loop.order > 1)
        front::Fail(kOperator, "the vector is a view of shape ", b.ShapeString(),
                    " whose elements are not evenly spaced; pass a copy");
    return loop.axes[0].strides.first;
}

}  // namespace

void _SumDim(const XTensor* a, const XTensor* b, XTensor* c, int n, const SumDimOptions& options) {
    const TraceRange range(kOperator);
    const front::Named input{a, "the input"};
    const front::Named vector{b, "the vector"};
    front::CheckReadable(kOperator, input);
    front::CheckFloatType(kOperator, input, true);
    front::CheckContext(kOperator, options.context, input);
    front::CheckReadable(kOperator, vector);
    front::CheckSameDevice(kOperator, vector, input);
    front::CheckSameType(kOperator, vector, input);
    const Shape shape = a->GetShape();
    const int dim = NormalizeDim(kOperator, n, shape);
    if (b->unitNum != shape[dim]) {
        front::Fail(kOperator, "the vector has shape ", b->ShapeString(), " but dim ", dim, " of shape ",
                    shape.ToString(), " needs ", shape[dim], " elements");
    }
    const std::int64_t vectorStride = b->unitNum > 0 ? VectorStride(*b) : 0;
    front::PrepareOutput(kOperator, c, shape, input, options.context);
    if (!front::IsSameView(*c, *a)) front::CheckApart(kOperator, {c, front::kOutputName}, input);
    front::CheckApart(kOperator, {c, front::kOutputName}, vector);
    if (c->unitNum == 0) return;
    if (options.beta == 0) return CopyValues(*a, *c, options.context);

    front::Loop loop;
    for (int axis = 0; axis < a->order; ++axis)
        loop.Add(shape[axis], {a->strides[axis], axis == dim ? vectorStride : 0, c->strides[axis]});
    loop.Fuse();
    const DeviceGuard guard(a->devID);
    matmul::Add(loop, {a->dataType, a->data, b->data, c->data, options.beta}, a->devID,
                options.context.stream);
}

void SumDim(InputTensor a, InputTensor b, OutputTensor c, int n, const SumDimOptions& options) {
    _SumDim(a.tensor, b.tensor, c.tensor, n, options);
}

XTensor SumDim(InputTensor a, InputTensor b, int n, const SumDimOptions& options) {
    XTensor c;
    _SumDim(a.tensor, b.tensor, &c, n, options);
    return c;
}

}  // namespace kbest
