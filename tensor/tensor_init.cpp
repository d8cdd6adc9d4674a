#include <kbest/error.h>
#include <kbest/tensor_init.h>

#include "tensor_access.h"

namespace kbest {
namespace {

using detail::TensorAccess;

// A tensor that has a pool keeps it.
Placement PlaceAgain(const XTensor& tensor, const Placement& wanted) {
    if (tensor.mem == nullptr) return wanted;
    Placement kept = TensorAccess::PlacementOf(tensor);
    kept.stream = {};
    return kept;
}

}  // namespace

XTensor MakeTensor(const Shape& shape, TENSOR_DATA_TYPE type, int devID, const Context& context,
                   const char* op) {
    return TensorAccess::Allocate(op, shape, type, Placement::On(op, devID, context));
}

void InitTensorV2(XTensor* tensor, int order, SizeArray dims, TENSOR_DATA_TYPE type, float denseRatio,
                  int devID, XMem* mem) {
    constexpr const char* kOp = "InitTensor";
    XTensor& target = NotNull(kOp, "the tensor", tensor);
    target = TensorAccess::FromDims(kOp, order, dims, type, denseRatio,
                                    PlaceAgain(target, Placement::In(devID, mem)));
}

void InitTensor(XTensor* tensor, int order, SizeArray dims, TENSOR_DATA_TYPE type, int devID,
                PoolOrGradFlag last) {
    InitTensorV2(tensor, order, dims, type, 1.0F, devID, last.mem);
}

void InitTensor(XTensor* tensor, const XTensor* reference) {
    constexpr const char* kOp = "InitTensor";
    XTensor& target = NotNull(kOp, "the tensor", tensor);
    const XTensor& model = NotNull(kOp, "the reference", reference);
    target = TensorAccess::Like(kOp, model, PlaceAgain(target, TensorAccess::PlacementOf(model)));
}

void InitTensorV2(XTensor* tensor, const XTensor* reference) { InitTensor(tensor, reference); }

void InitTensorOnCPU(XTensor* tensor, const XTensor* reference) {
    constexpr const char* kOp = "InitTensorOnCPU";
    NotNull(kOp, "the tensor", tensor) =
        TensorAccess::Like(kOp, NotNull(kOp, "the reference", reference), {});
}

XTensor* NewTensorV2(int order, SizeArray dims, TENSOR_DATA_TYPE type, float denseRatio, int devID,
                     XMem* mem) {
    return new XTensor(
        TensorAccess::FromDims("NewTensor", order, dims, type, denseRatio, Placement::In(devID, mem)));
}

XTensor* NewTensor(int order, SizeArray dims, TENSOR_DATA_TYPE type, int devID, PoolOrGradFlag last) {
    return NewTensorV2(order, dims, type, 1.0F, devID, last.mem);
}

XTensor* NewTensor(const XTensor* reference, bool allocate) {
    const XTensor& model = NotNull("NewTensor", "the reference", reference);
    return new XTensor(TensorAccess::Like("NewTensor", model, TensorAccess::PlacementOf(model), allocate));
}

void DelTensor(XTensor* tensor) { delete tensor; }

XTensor* NewTensorBuf(int order, SizeArray dims, TENSOR_DATA_TYPE type, int devID, PoolOrGradFlag last) {
    return NewTensor(order, dims, type, devID, last);
}

XTensor* NewTensorBufV2(int order, SizeArray dims, TENSOR_DATA_TYPE type, float denseRatio, int devID,
                        XMem* mem) {
    return NewTensorV2(order, dims, type, denseRatio, devID, mem);
}

XTensor* NewTensorBuf(const XTensor* reference, int devID, PoolOrGradFlag last) {
    return NewTensorBufV2(reference, devID, last.mem);
}

XTensor* NewTensorBufV2(const XTensor* reference, int devID, XMem* mem) {
    constexpr const char* kOp = "NewTensorBuf";
    return new XTensor(
        TensorAccess::Like(kOp, NotNull(kOp, "the reference", reference), Placement::In(devID, mem)));
}

void DelTensorBuf(XTensor* tensor) { delete tensor; }

}  // namespace kbest
