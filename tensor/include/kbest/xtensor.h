// XTensor: typed, strided elements on one device, in storage that it shares or borrows.
#pragma once

#include <kbest/context.h>
#include <kbest/dtype_traits.h>
#include <kbest/export.h>
#include <kbest/float16.h>
#include <kbest/shape.h>

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::detail {
struct TensorAccess;
}

namespace KBEST_EXPORT kbest {

// The fields are public, as in NiuTensor, but only `data` is meant to be assigned. Memory assigned to it is
// never freed by the tensor. An offset counts elements in row-major order, whatever the strides are.
// Members that read or write elements use GetContext()'s stream and have finished when they return.
struct XTensor {
    using Position = std::initializer_list<std::int64_t>;  // one coordinate for each axis

    void* data = nullptr;  // element (0, ..., 0), aligned to the element only
    int devID = -1;        // negative for the CPU
    int order = -1;        // 0 for a scalar, -1 before initialisation
    std::int64_t dimSize[kMaxOrder] = {};
    std::int64_t strides[kMaxOrder] = {};  // in elements; a view's may be zero or negative
    TENSOR_DATA_TYPE dataType = X_FLOAT;
    int unitSize = sizeof(float);
    std::int64_t unitNum = 0;
    XMem* mem = nullptr;      // the pool that the caller chose, or null for the device's default
    bool isReadOnly = false;  // a view of const memory or of a const tensor: writes to it throw

    static constexpr bool isSparse = false;
    static constexpr float denseRatio = 1.0F;
    static constexpr bool enableGrad = false;

    XTensor() = default;
    // Has the shape, type, device and pool of `reference`, but not its values. Implicit, as in NiuTensor.
    XTensor(const XTensor* reference);  // NOLINT(google-explicit-constructor)
    // Has no sizes until Resize. A pool's device overrides the one given, here and everywhere.
    XTensor(int myOrder, int myDevID, XMem* myMem);
    XTensor(int myOrder, SizeArray dims, TENSOR_DATA_TYPE type, float myDenseRatio, int myDevID, XMem* myMem);

    // A copy is deep, contiguous and writable. A move leaves its source uninitialised.
    // Assignment replaces the tensor; to write into a view, use CopyValues.
    XTensor(const XTensor& other);
    XTensor(XTensor&& other) noexcept;
    XTensor& operator=(const XTensor& other) &;
    XTensor& operator=(XTensor&& other) & noexcept;
    ~XTensor() = default;

    std::int64_t GetDim(int dim) const;  // -order <= dim < order
    Shape GetShape() const;
    std::string ShapeString() const;  // "[4, 8]"
    std::int64_t GetSize() const { return unitNum; }
    std::int64_t GetDataSizeInChar() const { return unitNum * unitSize; }
    // Row-major with no gaps. An empty tensor is contiguous.
    bool IsContiguous() const;
    // The stream and pool that the tensor was made on.
    Context GetContext() const;

    // Drops the contents. With a negative entry in `dims` the tensor gets the absolute sizes and no storage.
    bool Resize(int myOrder, SizeArray dims, TENSOR_DATA_TYPE type = X_FLOAT, float myDenseRatio = 1.0F);
    // These keep the elements where they are, and throw if the strides do not allow that.
    void Reshape(const Shape& shape);
    void Reshape(int myOrder, SizeArray dims) { Reshape(Shape(myOrder, dims)); }
    void Reshape(std::int64_t count) { Reshape(Shape{count}); }
    void Reshape(std::int64_t rows, std::int64_t columns) { Reshape(Shape{rows, columns}); }
    // Fuses axes i to j; j is the axis after i by default. A negative i does nothing.
    void ReshapeMerged(int i, int j = -1);

    // Moves the elements to new storage on that device, unless they are already there.
    void SetDevice(int myDevID, XMem* myMem = nullptr);
    void FlushToDevice(int myDevID) { SetDevice(myDevID); }

    // Copy `num` elements of the tensor's own type from or to host memory, starting at offset `beg`.
    void SetData(const void* host, std::int64_t num, std::int64_t beg = 0);
    void GetData(void* host, std::int64_t num, std::int64_t beg = 0) const;
    void SetZeroAll();
    template <class T>
    requires std::is_arithmetic_v<T>
    void SetDataFixed(T value) { Fill("SetDataFixed", value); }
    // For floating types. Both draw from one generator for each thread; see SeedRandom.
    void SetDataRand(float lower = 0.0F, float upper = 1.0F);
    void SetDataRandn(float mean, float standardDeviation);

    // Bare elements with no header. `offset` is ignored, as in NiuTensor: reading starts where the file
    // stands.
    void BinaryRead(std::FILE* file, std::size_t offset = 0);
    void BinaryDump(std::FILE* file) const;

    // `data` as the tensor's own type. Another T throws.
    template <Element T>
    const T* Data() const {
        CheckType("Data", DataTypeOf<T>());
        return static_cast<const T*>(data);
    }
    template <Element T>
    T* MutableData() {
        CheckType("MutableData", DataTypeOf<T>());
        CheckWritable("MutableData");
        return static_cast<T*>(data);
    }
    // The elements in row-major order, from any device.
    template <Element T>
    std::vector<T> ToVector() const {
        CheckType("ToVector", DataTypeOf<T>());
        // A vector of bool packs its bits.
        constexpr bool kIsBool = std::is_same_v<T, bool>;
        std::vector<std::conditional_t<kIsBool, std::uint8_t, T>> host(static_cast<std::size_t>(unitNum));
        GetData(host.data(), unitNum);
        if constexpr (kIsBool) {
            return {host.begin(), host.end()};
        } else {
            return host;
        }
    }

    // One element of any floating type. The Double forms lose nothing.
    double GetDouble(std::int64_t offset) const;
    double GetDouble(Position position) const;
    float Get(std::int64_t offset) const;
    float Get0D() const;
    float Get1D(std::int64_t i) const;
    float Get2D(std::int64_t i, std::int64_t j) const;
    float Get3D(std::int64_t i, std::int64_t j, std::int64_t k) const;
    bool SetDouble(double value, std::int64_t offset);
    bool SetDouble(double value, Position position);
    bool Set(float value, std::int64_t offset);
    bool Set0D(float value);
    bool Set1D(float value, std::int64_t i);
    bool Set2D(float value, std::int64_t i, std::int64_t j);
    bool Set3D(float value, std::int64_t i, std::int64_t j, std::int64_t k);

    // One element of any integer type. A value that does not fit throws.
    std::int64_t GetInt64(std::int64_t offset) const;
    std::int64_t GetInt64(Position position) const;
    int GetInt(std::int64_t offset) const;
    int Get0DInt() const;
    int Get1DInt(std::int64_t i) const;
    int Get2DInt(std::int64_t i, std::int64_t j) const;
    int Get3DInt(std::int64_t i, std::int64_t j, std::int64_t k) const;
    bool SetInt64(std::int64_t value, std::int64_t offset);
    bool SetInt64(std::int64_t value, Position position);
    bool SetInt(int value, std::int64_t offset);
    bool Set0DInt(int value);
    bool Set1DInt(int value, std::int64_t i);
    bool Set2DInt(int value, std::int64_t i, std::int64_t j);
    bool Set3DInt(int value, std::int64_t i, std::int64_t j, std::int64_t k);

    // For operators: throw InvalidArgument in `op`'s name, calling the tensor `name`, unless it is
    // initialised, has aligned memory for its elements and, for an output, is neither read-only nor overlaps
    // itself.
    void CheckReadable(const char* op, const char* name = "the tensor") const;
    void CheckWritable(const char* op, const char* name = "the tensor") const;

private:
    friend struct detail::TensorAccess;

    void CheckType(const char* op, TENSOR_DATA_TYPE type) const;
    void Fill(const char* op, long double value);
    void Swap(XTensor& other) noexcept;

    std::shared_ptr<void> storage_;  // null when the memory is borrowed
    std::shared_ptr<XMem> pool_;     // `mem`, as a handle that outlives the caller's object
    Stream stream_;
};

// Restarts the calling thread's generator for SetDataRand and SetDataRandn.
void SeedRandom(std::uint64_t seed);

}  // namespace kbest
