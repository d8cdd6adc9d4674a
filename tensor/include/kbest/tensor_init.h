// Ways to make a tensor that owns its storage: MakeTensor, and NiuTensor's families.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/xtensor.h>

#include <array>
#include <concepts>
#include <cstdint>

namespace KBEST_EXPORT kbest {

// A contiguous tensor whose elements are not cleared. Its storage comes from `context`'s pool, and returns
// there in the order of `context`'s stream. `op` is for messages.
XTensor MakeTensor(const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                   const Context& context = {}, const char* op = "MakeTensor");

// The last argument of NiuTensor's plain names: a pool in early versions, and now a gradient flag, which is
// ignored.
struct PoolOrGradFlag {
    // NOLINTBEGIN(google-explicit-constructor): callers pass a plain pointer or bool.
    PoolOrGradFlag(XMem* pool = nullptr) : mem(pool) {}
    PoolOrGradFlag(std::same_as<bool> auto /*enableGrad*/) {}
    // NOLINTEND(google-explicit-constructor)

    XMem* mem = nullptr;
};

// Init* gives a tensor, live or not, new storage. One that has a pool keeps that pool and its device.
// A negative size asks for a shape with no storage, and `denseRatio` must be 1.
void InitTensorV2(XTensor* tensor, int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT,
                  float denseRatio = 1.0F, int devID = -1, XMem* mem = nullptr);
void InitTensor(XTensor* tensor, int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                PoolOrGradFlag last = {});

// With the shape, type, device and pool of `reference`.
void InitTensor(XTensor* tensor, const XTensor* reference);
void InitTensorV2(XTensor* tensor, const XTensor* reference);
void InitTensorOnCPU(XTensor* tensor, const XTensor* reference);

inline void InitTensor0D(XTensor* tensor, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                         PoolOrGradFlag last = {}) {
    InitTensor(tensor, 0, nullptr, type, devID, last);
}
inline void InitTensor1D(XTensor* tensor, std::int64_t d0, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                         PoolOrGradFlag last = {}) {
    InitTensor(tensor, 1, std::array{d0}.data(), type, devID, last);
}
inline void InitTensor2D(XTensor* tensor, std::int64_t d0, std::int64_t d1, TENSOR_DATA_TYPE type = X_FLOAT,
                         int devID = -1, PoolOrGradFlag last = {}) {
    InitTensor(tensor, 2, std::array{d0, d1}.data(), type, devID, last);
}
inline void InitTensor3D(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2,
                         TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, PoolOrGradFlag last = {}) {
    InitTensor(tensor, 3, std::array{d0, d1, d2}.data(), type, devID, last);
}
inline void InitTensor4D(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                         TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, PoolOrGradFlag last = {}) {
    InitTensor(tensor, 4, std::array{d0, d1, d2, d3}.data(), type, devID, last);
}
inline void InitTensor5D(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                         std::int64_t d4, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                         PoolOrGradFlag last = {}) {
    InitTensor(tensor, 5, std::array{d0, d1, d2, d3, d4}.data(), type, devID, last);
}

inline void InitTensor0DV2(XTensor* tensor, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                           XMem* mem = nullptr) {
    InitTensor0D(tensor, type, devID, mem);
}
inline void InitTensor1DV2(XTensor* tensor, std::int64_t d0, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                           XMem* mem = nullptr) {
    InitTensor1D(tensor, d0, type, devID, mem);
}
inline void InitTensor2DV2(XTensor* tensor, std::int64_t d0, std::int64_t d1, TENSOR_DATA_TYPE type = X_FLOAT,
                           int devID = -1, XMem* mem = nullptr) {
    InitTensor2D(tensor, d0, d1, type, devID, mem);
}
inline void InitTensor3DV2(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2,
                           TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, XMem* mem = nullptr) {
    InitTensor3D(tensor, d0, d1, d2, type, devID, mem);
}
inline void InitTensor4DV2(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2,
                           std::int64_t d3, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                           XMem* mem = nullptr) {
    InitTensor4D(tensor, d0, d1, d2, d3, type, devID, mem);
}
inline void InitTensor5DV2(XTensor* tensor, std::int64_t d0, std::int64_t d1, std::int64_t d2,
                           std::int64_t d3, std::int64_t d4, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                           XMem* mem = nullptr) {
    InitTensor5D(tensor, d0, d1, d2, d3, d4, type, devID, mem);
}

// New* returns a tensor to end with DelTensor or `delete`.
XTensor* NewTensorV2(int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, float denseRatio = 1.0F,
                     int devID = -1, XMem* mem = nullptr);
XTensor* NewTensor(int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                   PoolOrGradFlag last = {});
// A template, since `NewTensor(0, dims)` would otherwise read its order 0 as a null reference.
template <std::signed_integral Size>
XTensor* NewTensor(int order, const Size* dims) {
    return NewTensorV2(order, dims);
}
XTensor* NewTensor(const XTensor* reference, bool allocate = true);
void DelTensor(XTensor* tensor);

inline XTensor* NewTensor0D(TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, PoolOrGradFlag last = {}) {
    return NewTensor(0, nullptr, type, devID, last);
}
inline XTensor* NewTensor1D(std::int64_t d0, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                            PoolOrGradFlag last = {}) {
    return NewTensor(1, std::array{d0}.data(), type, devID, last);
}
inline XTensor* NewTensor2D(std::int64_t d0, std::int64_t d1, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                            PoolOrGradFlag last = {}) {
    return NewTensor(2, std::array{d0, d1}.data(), type, devID, last);
}
inline XTensor* NewTensor3D(std::int64_t d0, std::int64_t d1, std::int64_t d2,
                            TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, PoolOrGradFlag last = {}) {
    return NewTensor(3, std::array{d0, d1, d2}.data(), type, devID, last);
}
inline XTensor* NewTensor4D(std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                            TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, PoolOrGradFlag last = {}) {
    return NewTensor(4, std::array{d0, d1, d2, d3}.data(), type, devID, last);
}
inline XTensor* NewTensor5D(std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                            std::int64_t d4, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                            PoolOrGradFlag last = {}) {
    return NewTensor(5, std::array{d0, d1, d2, d3, d4}.data(), type, devID, last);
}

inline XTensor* NewTensor0DV2(TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, XMem* mem = nullptr) {
    return NewTensor0D(type, devID, mem);
}
inline XTensor* NewTensor1DV2(std::int64_t d0, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                              XMem* mem = nullptr) {
    return NewTensor1D(d0, type, devID, mem);
}
inline XTensor* NewTensor2DV2(std::int64_t d0, std::int64_t d1, TENSOR_DATA_TYPE type = X_FLOAT,
                              int devID = -1, XMem* mem = nullptr) {
    return NewTensor2D(d0, d1, type, devID, mem);
}
inline XTensor* NewTensor3DV2(std::int64_t d0, std::int64_t d1, std::int64_t d2,
                              TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, XMem* mem = nullptr) {
    return NewTensor3D(d0, d1, d2, type, devID, mem);
}
inline XTensor* NewTensor4DV2(std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                              TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1, XMem* mem = nullptr) {
    return NewTensor4D(d0, d1, d2, d3, type, devID, mem);
}
inline XTensor* NewTensor5DV2(std::int64_t d0, std::int64_t d1, std::int64_t d2, std::int64_t d3,
                              std::int64_t d4, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                              XMem* mem = nullptr) {
    return NewTensor5D(d0, d1, d2, d3, d4, type, devID, mem);
}

// NiuTensor's short-lived tensors. Here they are ordinary ones, so they may end in any order.
XTensor* NewTensorBuf(int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1,
                      PoolOrGradFlag last = {});
XTensor* NewTensorBufV2(int order, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, float denseRatio = 1.0F,
                        int devID = -1, XMem* mem = nullptr);
XTensor* NewTensorBuf(const XTensor* reference, int devID, PoolOrGradFlag last = {});
XTensor* NewTensorBufV2(const XTensor* reference, int devID, XMem* mem);
void DelTensorBuf(XTensor* tensor);

// Early versions of NiuTensor gave these a denseRatio, which would turn into a devID. Call the V2 forms.
template <std::floating_point Ratio, class... Rest>
void InitTensor(XTensor*, int, SizeArray, TENSOR_DATA_TYPE, Ratio, Rest...) = delete;
template <std::floating_point Ratio, class... Rest>
XTensor* NewTensor(int, SizeArray, TENSOR_DATA_TYPE, Ratio, Rest...) = delete;
template <std::floating_point Ratio, class... Rest>
XTensor* NewTensorBuf(int, SizeArray, TENSOR_DATA_TYPE, Ratio, Rest...) = delete;

}  // namespace kbest
