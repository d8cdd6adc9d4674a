// SumDim's front.
#include <kbest/sum_dim.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include "core/arguments.h"
#include "pointwise/sum_dim/problem.h"

namespace kbest {

constexpr const char* kOperator = "SumDim";

void _SumDim(const XTensor* a, const XTensor* b, XTensor* c, int n, const SumDimOptions& options) {
    core::Arguments arguments(kOperator, {a, "the input"}, options.context, core::kRealTypes);
    const core::Named vector{b, "the vector"};
    arguments.Read(vector);
    core::CheckSameType(kOperator, vector, arguments.First());
    const Shape shape = a->GetShape();
    const int dim = NormalizeDim(kOperator, n, shape);
    if (b->unitNum != shape[dim]) {
        core::Fail(kOperator, "the vector has shape ", b->ShapeString(), " but dim ", dim, " of shape ",
                   shape.ToString(), " needs ", shape[dim], " elements");
    }
    const std::optional<std::int64_t> vectorStride = core::EvenStride(*b);
    if (!vectorStride) {
        arguments.Fail("the vector is a view of shape ", b->ShapeString(),
                       " whose elements are not evenly spaced; pass a copy");
    }
    arguments.OutputLikeFirst(core::NewIfEmpty(c), core::kOutputName, shape, a);
    if (c->unitNum == 0) return;

    detail::Loop loop;
    for (int axis = 0; axis < a->order; ++axis)
        loop.Add(shape[axis], {a->strides[axis], axis == dim ? *vectorStride : 0, c->strides[axis]});
    loop.Fuse();
    core::Stages::Run(arguments, [&](const core::Stages& stages) {
        if (options.beta != 0)
            return sum_dim::Add(stages, loop, {a->dataType, a->data, b->data, c->data, options.beta});
        if (stages.IsRunning()) CopyValues(*a, *c, options.context);
    });
}

void SumDim(InputTensor a, InputTensor b, OutputTensor c, int n, const SumDimOptions& options) {
    _SumDim(a.tensor, b.tensor, c.tensor, n, options);
}

XTensor SumDim(InputTensor a, InputTensor b, int n, const SumDimOptions& options) {
    XTensor c;
    _SumDim(a.tensor, b.tensor, &c, n, options);
    return c;
}

XTensor detail::SumDimWithFlag(const XTensor& a, const XTensor& b, int n, std::int64_t inPlace, double beta) {
    if (inPlace != 0 && inPlace != 1)
        core::Fail(kOperator, "inPlace is ", inPlace,
                   " but must be 0 or 1; for a factor, pass {.beta = ...}");
    // NiuTensor's signature takes the tensor as const, so its callers may hold nothing else.
    XTensor c = inPlace == 1 && a.order >= 0 ? View(const_cast<XTensor&>(a)) : XTensor();
    _SumDim(&a, &b, &c, n, {.beta = beta});
    return c;
}

}  // namespace kbest
