// What the adapters share: NiuTensor's tensors and errors, as kbest's C library has them. It is C++11.
#pragma once

#include <kbest/c_api.h>

#include <string>
#include <utility>

#include "XTensor.h"

namespace kbest_adapter {

// Failures are reported as NiuTensor reports its own.
inline void Check(kbest_status status) { CheckNTErrors(status == KBEST_OK, kbest_last_error()); }
[[noreturn]] inline void Fail(const std::string& reason) { ShowNTErrors(("kbest: " + reason).c_str()); }

inline kbest_dtype TypeOf(const nts::XTensor& tensor) {
    switch (tensor.dataType) {
        case nts::X_INT:
            return KBEST_INT32;
        case nts::X_INT8:
            return KBEST_INT8;
        case nts::X_FLOAT:
            return KBEST_FLOAT32;
        case nts::X_FLOAT16:
            return KBEST_FLOAT16;
        case nts::X_DOUBLE:
            return KBEST_FLOAT64;
    }
    Fail("the tensor's data type is unknown");
}

// A tensor, or none, as kbest takes it.
class Operand {
public:
    explicit Operand(const nts::XTensor* tensor) : isPresent_(tensor != nullptr) {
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

    void Transpose() {
        std::swap(shape_[0], shape_[1]);
        std::swap(strides_[0], strides_[1]);
        view_.strides = strides_;
    }

    const kbest_tensor* Get() const { return isPresent_ ? &view_ : nullptr; }

private:
    bool isPresent_;
    int64_t shape_[KBEST_MAX_ORDER] = {};
    int64_t strides_[KBEST_MAX_ORDER] = {};
    kbest_tensor view_ = {};
};

}  // namespace kbest_adapter
