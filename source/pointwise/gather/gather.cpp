// Gather's front: check, and lay all three tensors over the output's axes.
#include <kbest/gather.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <numeric>

#include "core/arguments.h"
#include "core/faults.h"
#include "pointwise/gather/problem.h"

namespace kbest {
namespace gather {
namespace {

constexpr const char* kOperator = "Gather";

struct Call : core::Arguments {
    Call(const XTensor* s, const XTensor* index, const GatherOptions& options)
        : Arguments(kOperator, {s, "the source"}, options.context), picks(index) {
        Read({index, "the index"}, core::kIndexTypes);
        WriteStatus(options.status, index->GetShape());
    }

    // The steps along one of the index's own axes, or along none with -1.
    [[nodiscard]] detail::Steps AlongIndex(int axis) const {
        if (axis < 0 || picks->dimSize[axis] == 1) return {};
        return {.second = picks->strides[axis],
                .row = std::reduce(picks->dimSize + axis + 1, picks->dimSize + picks->order, std::int64_t{1},
                                   std::multiplies())};
    }

    // Checks the output, and calls describe(loop) unless that is empty.
    template <class Describe>
    void Run(int dim, XTensor* t, const Shape& shape, const Describe& describe) {
        OutputLikeFirst(core::NewIfEmpty(t), core::kOutputName, shape);
        const XTensor& s = *First().tensor;
        core::Stages::Run(*this, [&](core::Stages& stages) {
            core::ClearStatus(stages);
            if (t->unitNum == 0 || !stages.IsRunning()) return;
            detail::Loop loop;
            describe(loop);
            loop.Fuse();
            const Picks problem{.source = s.data,
                                .index = picks->data,
                                .output = t->data,
                                .unitSize = s.unitSize,
                                .indexIs64 = picks->dataType == X_INT64,
                                .n = s.dimSize[dim],
                                .stride = s.strides[dim],
                                .faults = stages.Faults()};
            stages.Do([&] { RunCpu(loop, problem); }, [&] { RunCuda(loop, problem, stages.GpuStream()); });
        });
    }

    const XTensor* picks;
};

Shape ShapeOfRows(const XTensor& s, const XTensor& index) {
    const int order = index.order + s.order - 1;
    if (order > kMaxOrder) {
        core::Fail(kOperator, "rows of shape ", s.ShapeString(), " at an index of shape ",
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
    core::Fail(kOperator, "the index has shape ", index.ShapeString(), " but dim ", dim, " of shape ",
               s.ShapeString(),
               " needs a vector, or the source's first axes at least up to that dim, with the source's size "
               "or 1 on the others");
}

}  // namespace
}  // namespace gather

void _Gather(const XTensor* s, XTensor* t, const XTensor* index, const GatherOptions& options) {
    gather::Call call(s, index, options);
    NormalizeDim(gather::kOperator, 0, s->GetShape());
    const Shape shape = gather::ShapeOfRows(*s, *index);
    const bool isFlat = t != nullptr && t->order == s->order;
    const Shape given = isFlat ? s->GetShape().With(0, index->unitNum) : shape;
    call.Run(0, t, given, [&](detail::Loop& loop) {
        // Splitting an axis never needs a copy.
        const XTensor rows = ReshapeView(*t, shape);
        for (int axis = 0; axis < rows.order; ++axis) {
            const bool isOfIndex = axis < index->order;
            const detail::Steps own{.first = isOfIndex ? 0 : s->strides[axis - index->order + 1],
                                    .output = rows.strides[axis]};
            loop.Add(shape[axis], own + call.AlongIndex(isOfIndex ? axis : -1));
        }
    });
}

void detail::GatherAlong(const XTensor* s, XTensor* t, const XTensor* index, int dim,
                         const GatherOptions& options) {
    gather::Call call(s, index, options);
    dim = NormalizeDim(gather::kOperator, dim, s->GetShape());
    gather::CheckIndexShape(*s, *index, dim);
    const Shape given = s->GetShape().With(dim, index->dimSize[gather::IndexAxis(*index, dim, dim)]);
    call.Run(dim, t, given, [&](detail::Loop& loop) {
        for (int axis = 0; axis < t->order; ++axis) {
            const detail::Steps own{.first = axis == dim ? 0 : s->strides[axis], .output = t->strides[axis]};
            loop.Add(t->dimSize[axis], own + call.AlongIndex(gather::IndexAxis(*index, dim, axis)));
        }
    });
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
