// Gather: copies of the parts of a tensor that an index names, bit for bit and for every element type.
//
// The index is int32 or int64, on the source's device. An entry outside [0, n) is bad data, and
// gives zeros. All tensors may be strided views, and the output overlaps neither input. An
// uninitialised output is allocated. No form takes scratch.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>

#include <concepts>

namespace KBEST_EXPORT kbest {

struct GatherOptions {
    Context context = {};

    // With the index's shape, int32 or int64. Receives each entry's FaultKind, and bad data is then reported
    // nowhere else.
    XTensor* status = nullptr;
};

// Rows, as in an embedding table: t[i..., j...] = s[index[i...], j...]. The index may have any shape. `t` has
// that shape followed by the shape of a row, or else has the index's axes flattened into one.
void _Gather(const XTensor* s, XTensor* t, const XTensor* index, const GatherOptions& options = {});
void Gather(InputTensor s, OutputTensor t, InputTensor index, const GatherOptions& options = {});
XTensor Gather(InputTensor s, InputTensor index, const GatherOptions& options = {});

namespace detail {
void GatherAlong(const XTensor* s, XTensor* t, const XTensor* index, int dim, const GatherOptions& options);
}

// Along `dim`. `t` has the source's shape, with the index's size at `dim`. The index is one of:
// - a vector, which picks whole slices: t[i, j, k] = s[i, index[j], k] for dim 1;
// - a tensor with the source's first axes, at least up to `dim`: t[i, j, k] = s[i, index[i, j, k], k]. One
//   entry serves all of an axis that it lacks or has with size 1, so parents [sentences, beams] reorder a
//   cache [sentences, beams, length, width] along dim 1.
// These are templates so that `{}` means default options, not dim 0.
template <std::integral Dim>
void _Gather(const XTensor* s, XTensor* t, const XTensor* index, Dim dim, const GatherOptions& options = {}) {
    detail::GatherAlong(s, t, index, static_cast<int>(dim), options);
}
template <std::integral Dim>
void Gather(InputTensor s, OutputTensor t, InputTensor index, Dim dim, const GatherOptions& options = {}) {
    _Gather(s.tensor, t.tensor, index.tensor, dim, options);
}
template <std::integral Dim>
XTensor Gather(InputTensor s, InputTensor index, Dim dim, const GatherOptions& options = {}) {
    XTensor t;
    _Gather(s.tensor, &t, index.tensor, dim, options);
    return t;
}

}  // namespace kbest
