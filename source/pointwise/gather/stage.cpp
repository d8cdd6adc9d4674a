#include "pointwise/gather/stage.h"

#include <numeric>

namespace kbest::gather {
namespace {

// The axes that one axis of the output runs along. Either may be -1, for none.
struct Axes {
    int source;
    int index;
};

// Lays all three tensors over the output's axes, with axesOf(axis), and copies.
template <class AxesOf>
void Take(const core::Stages& stages, const XTensor& source, const XTensor& index, int dim,
          const XTensor& output, const OnBadIndex& onBadIndex, const AxesOf& axesOf) {
    if (output.unitNum == 0 || !stages.IsRunning()) return;
    detail::Loop loop;
    for (int axis = 0; axis < output.order; ++axis) {
        const Axes along = axesOf(axis);
        detail::Steps steps{.first = along.source < 0 ? 0 : source.strides[along.source],
                            .output = output.strides[axis]};
        if (along.index >= 0 && index.dimSize[along.index] > 1) {
            steps.second = index.strides[along.index];
            steps.row = std::reduce(index.dimSize + along.index + 1, index.dimSize + index.order,
                                    std::int64_t{1}, std::multiplies());
        }
        loop.Add(output.dimSize[axis], steps);
    }
    loop.Fuse();
    const Picks picks{.source = source.data,
                      .index = index.data,
                      .output = output.data,
                      .unitSize = source.unitSize,
                      .indexIs64 = index.dataType == X_INT64,
                      .n = source.dimSize[dim],
                      .stride = source.strides[dim],
                      .onBadIndex = onBadIndex};
    stages.Do([&] { RunCpu(loop, picks); }, [&] { RunCuda(loop, picks, stages.GpuStream()); });
}

}  // namespace

void TakeRows(const core::Stages& stages, const XTensor& source, const XTensor& index, const XTensor& output,
              const OnBadIndex& onBadIndex) {
    Take(stages, source, index, 0, output, onBadIndex, [&](int axis) {
        return axis < index.order ? Axes{-1, axis} : Axes{axis - index.order + 1, -1};
    });
}

void TakeAlong(const core::Stages& stages, const XTensor& source, const XTensor& index, int dim,
               const XTensor& output, const OnBadIndex& onBadIndex) {
    Take(stages, source, index, dim, output, onBadIndex, [&](int axis) {
        return Axes{axis == dim ? -1 : axis, IndexAxis(index, dim, axis)};
    });
}

}  // namespace kbest::gather
