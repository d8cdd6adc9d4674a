// NiuTensor's TopK and Sort, done by kbest. It is C++11, and is compiled into a NiuTensor program in place of
// the files of tensor/core/sort, with that program's flags and its `tensor` folder on the include path.
// The CMake function kbest_replace_niutensor_selection does all that.
//
// It works on the program's own memory, and on a GPU in the legacy default stream, as NiuTensor does.
#include <kbest/c_api.h>

#include "XTensor.h"
#include "core/sort/Sort.h"
#include "core/sort/TopK.h"

namespace nts {
namespace {

// Failures are reported as NiuTensor reports its own.
void Check(kbest_status status) { CheckNTErrors(status == KBEST_OK, kbest_last_error()); }

kbest_dtype TypeOf(const XTensor& tensor) {
    switch (tensor.dataType) {
        case X_INT:
            return KBEST_INT32;
        case X_INT8:
            return KBEST_INT8;
        case X_FLOAT:
            return KBEST_FLOAT32;
        case X_FLOAT16:
            return KBEST_FLOAT16;
        case X_DOUBLE:
            return KBEST_FLOAT64;
    }
    ShowNTErrors("kbest: the tensor's data type is unknown");
}

// A tensor, or none, as kbest takes it.
class Operand {
public:
    explicit Operand(const XTensor* tensor) : isPresent_(tensor != nullptr) {
        if (!isPresent_) return;
        CheckNTErrors(!tensor->isSparse, "kbest: the tensor is sparse but must be dense");
        CheckNTErrors(tensor->order <= KBEST_MAX_ORDER, "kbest: the tensor has more than 8 axes");
        int64_t stride = 1;
        for (int dim = tensor->order - 1; dim >= 0; --dim) {
            shape_[dim] = tensor->dimSize[dim];
            strides_[dim] = stride;
            stride *= shape_[dim];
        }
        view_ = KBEST_TENSOR_INIT(tensor->data, TypeOf(*tensor), tensor->devID, tensor->order, shape_);
    }

    Operand(const Operand&) = delete;
    Operand& operator=(const Operand&) = delete;

    // Keeps only the first `kept` items along `dim`, of which there must be `size`.
    void Narrow(int dim, int size, int kept) {
        if (!isPresent_) return;
        CheckNTErrors(dim < view_.order && shape_[dim] == size,
                      "kbest: TopK's outputs must have k items at dim");
        shape_[dim] = kept;
        view_.strides = strides_;
    }

    const kbest_tensor* Get() const { return isPresent_ ? &view_ : nullptr; }

private:
    bool isPresent_;
    int64_t shape_[KBEST_MAX_ORDER] = {};
    int64_t strides_[KBEST_MAX_ORDER] = {};
    kbest_tensor view_ = {};
};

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
