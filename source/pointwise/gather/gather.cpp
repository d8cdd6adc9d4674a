// Gather's front.
#include <kbest/gather.h>
#include <kbest/tensor_view.h>

#include <algorithm>

#include "core/arguments.h"
#include "core/faults.h"
#include "pointwise/gather/stage.h"

namespace kbest {
namespace gather {
namespace {

constexpr const char* kOperator = "Gather";

struct Call : core::Arguments {
    Call(const XTensor* s, const XTensor* index, const GatherOptions& options)
        : Arguments(kOperator, {s, "the source"}, options.context) {
        Read({index, "the index"}, core::kIndexTypes);
        WriteStatus(options.status, index->GetShape());
    }

    // Checks the output, and calls take(stages) unless that is empty.
    void Run(XTensor* t, const Shape& shape, core::Stages::Work take) {
        OutputLikeFirst(core::NewIfEmpty(t), core::kOutputName, shape);
        core::Stages::Run(*this, [&](core::Stages& stages) {
            core::ClearStatus(stages);
            if (t->unitNum > 0 && stages.IsRunning()) take(stages);
        });
    }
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
    call.Run(t, given, [&](core::Stages& stages) {
        // Splitting an axis never needs a copy.
        gather::TakeRows(stages, *s, *index, ReshapeView(*t, shape), {stages.Faults()});
    });
}

void detail::GatherAlong(const XTensor* s, XTensor* t, const XTensor* index, int dim,
                         const GatherOptions& options) {
    gather::Call call(s, index, options);
    dim = NormalizeDim(gather::kOperator, dim, s->GetShape());
    gather::CheckIndexShape(*s, *index, dim);
    const Shape given = s->GetShape().With(dim, index->dimSize[gather::IndexAxis(*index, dim, dim)]);
    call.Run(t, given, [&](core::Stages& stages) {
        gather::TakeAlong(stages, *s, *index, dim, *t, {stages.Faults()});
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
