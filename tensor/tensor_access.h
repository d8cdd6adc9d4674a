// How this layer builds tensors, and the small checks that its files share.
#pragma once

#include <kbest/error.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace kbest {

// Where new storage comes from. Placement{} is the host's default pool.
struct Placement {
    int devID = -1;
    XMem* mem = nullptr;  // only shown in XTensor::mem: the object may be gone
    std::shared_ptr<XMem> pool;
    Stream stream;

    // The pool's device overrides devID.
    static Placement In(int devID, XMem* mem);
    // The context's pool and stream must belong to devID.
    static Placement On(const char* op, int devID, const Context& context);
};

struct detail::TensorAccess {
    static Placement PlacementOf(const XTensor& tensor);

    // Contiguous, and with no storage yet.
    static XTensor Describe(const char* op, const Shape& shape, TENSOR_DATA_TYPE type,
                            const Placement& placement);
    static XTensor Allocate(const char* op, const Shape& shape, TENSOR_DATA_TYPE type,
                            const Placement& placement);
    // From NiuTensor's arguments, where a negative size means no storage.
    static XTensor FromDims(const char* op, int order, SizeArray dims, TENSOR_DATA_TYPE type,
                            float denseRatio, const Placement& placement);
    // With the shape and type of `model`, or uninitialised if that is.
    static XTensor Like(const char* op, const XTensor& model, const Placement& placement,
                        bool allocate = true);

    // Shares the storage of `source`, starting `distance` elements from its data.
    static XTensor Alias(const XTensor& source, std::int64_t distance, const Shape& shape,
                         const std::int64_t* strides);

    static void SetStorage(XTensor& tensor, std::shared_ptr<void> storage) { tensor.storage_.swap(storage); }

    // The tensor's stream, bound to its GPU, so that waiting on it involves no other GPU.
    static const Stream& StreamOf(const XTensor& tensor) { return tensor.stream_; }
};

inline const Stream& StreamOf(const XTensor& tensor) { return detail::TensorAccess::StreamOf(tensor); }

// `stream`, with the legacy default stream bound to GPU devID. For the CPU it is Stream().
Stream BindStream(int devID, const Stream& stream);

// Waits for the work on a bound stream, unless that is being captured.
void Finish(const Stream& stream);

inline std::byte* Address(const XTensor& tensor, std::int64_t distance) {
    return static_cast<std::byte*>(tensor.data) + distance * tensor.unitSize;
}

// "shape [4, 8] with strides [1, 4]"
std::string LayoutString(const XTensor& tensor);

void CheckInitialised(const char* op, const XTensor& tensor, const char* name = "the tensor");
void CheckIndex(const char* op, const XTensor& tensor, int dim, std::int64_t index);

template <class T>
T& NotNull(const char* op, const char* name, T* pointer) {
    if (pointer == nullptr) throw InvalidArgument(MakeMessage(op, ": ", name, " is null"));
    return *pointer;
}

}  // namespace kbest
