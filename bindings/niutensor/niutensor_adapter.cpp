// NiuTensor's TopK and Sort, done by kbest. It is C++11, and is compiled into a NiuTensor program in place of
// the files of tensor/core/sort, with that program's flags and its `tensor` folder on the include path.
// The CMake function kbest_replace_niutensor_selection does all that.
//
// It works on the program's own memory, and on a GPU in the legacy default stream, as NiuTensor does.
#include <kbest/c_api.h>

#include "XTensor.h"
#include "core/sort/Sort.h"
#include "core/sort/TopK.h"
#include "niutensor_operand.h"

namespace nts {
namespace {

using kbest_adapter::Check;
using kbest_adapter::Operand;

// NiuTensor takes any `dim`, modulo the order.
int AxisOf(const XTensor* a, int dim) {
    CheckNTErrors(a != nullptr && a->order > 0, "kbest: the input must have at least one axis");
    return (dim % a->order + a->order) % a->order;
}

}  // namespace

void _Sort(const XTensor* a, XTensor* b, XTensor* index, int dim) {
    Check(kbest_sort(Operand(a).Get(), Operand(b).Get(), Operand(index).Get(), AxisOf(a, dim), nullptr,
                     nullptr));
}

void Sort(XTensor& a, XTensor& b, XTensor& index, int dim) { _Sort(&a, &b, &index, dim); }

void _SortMe(XTensor* a, XTensor* index, int dim) { _Sort(a, a, index, dim); }

void SortMe(XTensor& a, XTensor& index, int dim) { _Sort(&a, &a, &index, dim); }

void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, int k, bool isSorted) {
    dim = AxisOf(a, dim);
    const int n = a->dimSize[dim];
    const Operand input(a);
    Operand values(b);
    Operand positions(index);
    if (k >= n) {
        // The whole row comes first, and the other slots are left alone. A sort also allows b to be a.
        values.Narrow(dim, k, n);
        positions.Narrow(dim, k, n);
        return Check(kbest_sort(input.Get(), values.Get(), positions.Get(), dim, nullptr, nullptr));
    }
    kbest_topk_options options = KBEST_TOPK_OPTIONS_INIT;
    options.sorted = isSorted || a->devID < 0;  // NiuTensor's CPU code sorts whether asked to or not
    Check(kbest_topk(input.Get(), values.Get(), positions.Get(), dim, k, &options, nullptr));
}

void TopK(XTensor& a, XTensor& b, XTensor& index, int dim, int k, bool isSorted) {
    // With k > n, this form takes outputs of a's own shape.
    const int n = a.dimSize[AxisOf(&a, dim)];
    _TopK(&a, &b, &index, dim, k > n && b.unitNum == a.unitNum ? n : k, isSorted);
}

}  // namespace nts
