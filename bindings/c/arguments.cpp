#include "arguments.h"

#include <kbest/tensor_view.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace kbest::capi {
namespace {

static_assert(int{KBEST_INT32} == X_INT && int{KBEST_INT8} == X_INT8 && int{KBEST_FLOAT32} == X_FLOAT &&
              int{KBEST_FLOAT16} == X_FLOAT16 && int{KBEST_FLOAT64} == X_DOUBLE &&
              int{KBEST_BFLOAT16} == X_BFLOAT16 && int{KBEST_INT64} == X_INT64 &&
              int{KBEST_UINT8} == X_UINT8 && int{KBEST_INT16} == X_INT16 && int{KBEST_UINT16} == X_UINT16 &&
              int{KBEST_UINT32} == X_UINT32 && int{KBEST_UINT64} == X_UINT64 && int{KBEST_BOOL} == X_BOOL);
static_assert(KBEST_MAX_ORDER == kMaxOrder && KBEST_SCRATCH_ALIGNMENT == kMemAlignment);

// A size above this is taken for a struct that was never initialised.
constexpr std::size_t kLargestStruct = 4096;

XTensor Wrap(const kbest_tensor& tensor, TENSOR_DATA_TYPE type) {
    const Shape shape(tensor.order, tensor.shape);
    if (tensor.strides == nullptr) return WrapTensor(tensor.data, shape, type, tensor.device);
    return WrapStrided(tensor.data, shape, std::span(tensor.strides, shape.Sizes().size()), type,
                       tensor.device);
}

}  // namespace

XTensor* Arguments::Tensor(const kbest_tensor* given, const char* name) {
    const kbest_tensor tensor = Read(&NotNull(given, name), {}, name);
    const TENSOR_DATA_TYPE type = Type(tensor.dtype, name, ": dtype");
    try {
        return &tensors_.emplace_front(Wrap(tensor, type));
    } catch (const InvalidArgument& error) {
        Fail(name, ": ", error.what());
    }
}

XTensor* Arguments::OptionalTensor(const kbest_tensor* given, const char* name) {
    return given == nullptr ? nullptr : Tensor(given, name);
}

Context Arguments::ContextOn(int devID, const kbest_context* given) const {
    const kbest_context known = Read(given, KBEST_CONTEXT_INIT, "context");
    Context context{.scratch = known.scratch, .scratchBytes = known.scratch_bytes};
    if (devID >= 0) context.stream = Stream::Borrow(devID, static_cast<CUstream_st*>(known.stream));
    return context;
}

void Arguments::CopyKnownFields(const void* given, void* known, std::size_t knownSize,
                                const char* name) const {
    const std::size_t size = *static_cast<const std::size_t*>(given);
    // No struct is its size field alone. That is what sizeof gives for a pointer, and it would hide every
    // field.
    if (size <= sizeof(size) || size % sizeof(size) != 0 || size > kLargestStruct) {
        Fail(name, ": struct_size is ", size, " but must be the struct's size, which is ", knownSize,
             " in this version. Start from the struct's _INIT macro");
    }
    const auto* bytes = static_cast<const unsigned char*>(given);
    const std::size_t shared = std::min(size, knownSize);
    if (std::any_of(bytes + shared, bytes + size, [](unsigned char byte) { return byte != 0; })) {
        throw Unsupported(MakeMessage(function_, ": ", name, ": it sets a field past the ", knownSize,
                                      " bytes that kbest ", kbest_version_string(), " knows"));
    }
    std::memcpy(known, given, shared);
}

void Arguments::CheckReserved(int reserved, const char* name) const {
    if (reserved == 0) return;
    throw Unsupported(MakeMessage(function_, ": ", name, ": reserved is ", reserved, " but kbest ",
                                  kbest_version_string(), " knows only 0"));
}

}  // namespace kbest::capi
