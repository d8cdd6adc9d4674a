#include "call.h"

#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/scratch_layout.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <array>
#include <map>
#include <optional>
#include <span>

namespace kbest::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype DLPackType(Code code, int bits) {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits), 1};
}

std::optional<TENSOR_DATA_TYPE> TypeOf(nb::dlpack::dtype dtype, bool takesBool) {
    if (dtype == DLPackType(Code::Bool, 8)) return takesBool ? std::optional(X_BOOL) : std::nullopt;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        const Code floating = type == X_BFLOAT16 ? Code::Bfloat : Code::Float;
        const Code integer = IsUnsigned(type) ? Code::UInt : Code::Int;
        if (dtype == DLPackType(IsInteger(type) ? integer : floating, 8 * UnitSize(type))) return type;
    }
    return std::nullopt;
}

std::optional<int> DeviceOf(const nb::ndarray<nb::ro>& array) {
    const int kind = array.device_type();
    if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return -1;
    if (kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value) return array.device_id();
    return std::nullopt;
}

// CuPy can divide a negative stride in bytes as if it were unsigned. Going back to bytes undoes that.
std::int64_t SignedStride(std::int64_t stride, int unitSize) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(stride) * unitSize) / unitSize;
}

std::string Text(nb::handle value) { return nb::str(value).c_str(); }

// Making a Python string takes longer than looking an attribute up by it, so these are made once, for good.
nb::handle Interned(const char* text) { return PyUnicode_InternFromString(text); }

nb::handle NameOf(TENSOR_DATA_TYPE type) {
    static const auto kNames = [] {
        std::array<nb::handle, std::size(kAllDataTypes)> names;
        for (const TENSOR_DATA_TYPE one : kAllDataTypes) names.at(one) = Interned(DataTypeName(one));
        return names;
    }();
    return kNames[type];
}

// Of a Framework.
struct Members {
    nb::handle view = Interned("view");
    nb::handle writableView = Interned("writable_view");
    nb::handle statusView = Interned("status_view");
    nb::handle empty = Interned("empty");
    nb::handle stream = Interned("stream");
    nb::handle defaultIndexType = Interned("default_index_dtype");
};

const Members& TheMembers() {
    static const Members kMembers;
    return kMembers;
}

nb::object ToTuple(const Shape& shape) {
    auto sizes = nb::steal(PyTuple_New(shape.Order()));
    if (!sizes.is_valid()) throw nb::python_error();
    for (int dim = 0; dim < shape.Order(); ++dim)
        PyTuple_SET_ITEM(sizes.ptr(), dim, nb::int_(shape[dim]).release().ptr());
    return sizes;
}

// For a framework that shows no stream. Nobody else uses this one, so all that it reports is the caller's.
const Stream& OwnStream(int devID) {
    thread_local std::map<int, Stream> streams;
    if (!streams.contains(devID)) streams.emplace(devID, Stream::Create(devID));
    return streams.at(devID);
}

}  // namespace

Call::Call(const char* op, nb::handle framework, nb::handle first, const char* name)
    : Arguments(op), framework_(framework), first_(Import(TheMembers().view, first, name, true, false)) {
    FindStream();
}

Call::Call(const char* op, nb::handle framework, const Array& first)
    : Arguments(op), framework_(framework), first_{first.object, first.exported, View(first.tensor)} {
    FindStream();
}

void Call::FindStream() {
    const int devID = First().devID;
    if (devID < 0) return;
    const nb::object stream = framework_.attr(TheMembers().stream)(devID);
    mustWait_ = stream.is_none();
    context_.stream =
        mustWait_ ? OwnStream(devID)
                  : Stream::Borrow(devID, reinterpret_cast<CUstream_st*>(nb::cast<std::uintptr_t>(stream)));
    isCapturing_ = context_.stream.IsCapturing();
}

const XTensor& Call::Input(nb::handle array, const char* name) {
    return *Keep(Import(TheMembers().view, array, name, true, false));
}

XTensor& Call::Target(nb::handle array, const char* name) {
    return *Keep(Import(TheMembers().writableView, array, name, true, true));
}

const XTensor* Call::OptionalIndices(nb::handle arrayOrList, const char* name) {
    if (arrayOrList.is_none() || nb::hasattr(arrayOrList, "__dlpack__")) return Optional(arrayOrList, name);
    if (isCapturing_) FailType(name, "is a list, which a graph cannot read. Pass an array on the GPU");
    const std::vector<int> list = Nested<std::vector<int>>(arrayOrList, name);
    XTensor* const indices = Keep(Output({std::ssize(list)}, X_INT));
    XMemCopy(indices->data, indices->devID, list.data(), -1, list.size() * sizeof(int), context_.stream);
    return indices;
}

const XTensor* Call::Optional(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : Keep(Import(TheMembers().view, array, name, false, false));
}

const XTensor* Call::OptionalFlags(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : &Input(array, name);
}

XTensor* Call::OptionalTarget(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : Keep(Import(TheMembers().writableView, array, name, false, true));
}

XTensor* Call::Status(nb::handle array, const char* name) {
    if (array.is_none()) return nullptr;
    status_ = Keep(Import(TheMembers().statusView, array, name, false, true));
    if (!mustWait_) return status_;
    statusOnGpu_ = MakeTensor(status_->GetShape(), status_->dataType, First().devID, context_, Op());
    return &statusOnGpu_;
}

TENSOR_DATA_TYPE Call::IndexType(nb::handle dtype, const char* name) const {
    static const std::vector<const char*> kChoices = {"int32", "int64"};
    return Choice(framework_.attr("index_dtype")(dtype), name, kChoices) == 0 ? X_INT : X_INT64;
}

TENSOR_DATA_TYPE Call::DefaultIndexType() const {
    const nb::object name = framework_.attr(TheMembers().defaultIndexType);
    return name.equal(NameOf(X_INT64)) ? X_INT64 : X_INT;
}

Array Call::Output(const Shape& shape, TENSOR_DATA_TYPE type) const {
    const nb::tuple made(framework_.attr(TheMembers().empty)(first_.object, ToTuple(shape), NameOf(type)));
    if (!nb::isinstance<nb::int_>(made[1])) return Wrap(made[0], made[1], "an output", true, true);
    auto* const address = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(made[1]));
    return {.object = made[0], .exported = {}, .tensor = WrapTensor(address, shape, type, First().devID)};
}

const Context& Call::WithScratch(std::size_t bytes) {
    if (bytes == 0 || First().devID < 0) return context_;
    if (isCapturing_ && !nb::cast<bool>(framework_.attr("reserves_graph_memory"))) return context_;
    scratch_ = Output({static_cast<std::int64_t>(bytes)}, X_INT8);
    context_.scratch = scratch_.tensor.data;
    context_.scratchBytes = bytes;
    return context_;
}

Array Call::Import(nb::handle method, nb::handle array, const char* name, bool takesBool,
                   bool isWritten) const {
    nb::object view;
    try {
        view = framework_.attr(method)(array);
    } catch (nb::python_error& error) {
        // The framework says what is wrong, and we say with which argument.
        const std::string problem = Text(error.value());
        if (error.matches(PyExc_TypeError)) FailType(name, problem);
        if (error.matches(PyExc_ValueError)) FailValue(name, problem);
        if (error.matches(PyExc_BufferError)) FailType(name, "cannot be shared through DLPack: " + problem);
        throw;
    }
    return Wrap(array, view, name, takesBool, isWritten);
}

Array Call::Wrap(nb::handle array, nb::handle view, const char* name, bool takesBool, bool isWritten) const {
    Array result{.object = nb::borrow(array), .exported = {}, .tensor = {}};
    auto& exported = result.exported;
    const bool isBFloat16Bits = nb::isinstance<nb::tuple>(view);
    const bool isShared = nb::try_cast(isBFloat16Bits ? nb::object(view[0]) : view, exported, false);

    std::optional<TENSOR_DATA_TYPE> type;
    if (isShared) type = isBFloat16Bits ? X_BFLOAT16 : TypeOf(exported.dtype(), takesBool);
    if (!type) {
        // NumPy also refuses to share a good dtype that is swapped or packed, and nanobind hides its reason.
        const bool blamesLayout = !isShared && nb::hasattr(array, "strides");
        FailType(name, MakeMessage(
                           "has dtype ", Text(array.attr("dtype")),
                           blamesLayout ? " and byte strides " + Text(array.attr("strides")) : "",
                           " but must be float16, bfloat16, float32, float64", takesBool ? ", bool" : "",
                           " or an integer type",
                           blamesLayout ? ", in native byte order and with strides of whole elements" : ""));
    }
    const std::optional<int> devID = DeviceOf(exported);
    if (!devID)
        FailValue(name, MakeMessage("is on ", Text(array.attr("device")), ", not the CPU or a CUDA GPU"));

    const Shape shape(static_cast<int>(exported.ndim()), exported.shape_ptr(), Op());
    std::array<std::int64_t, kMaxOrder> allStrides{};
    const auto strides = std::span(allStrides).first(exported.ndim());
    for (std::size_t dim = 0; dim < strides.size(); ++dim)
        strides[dim] = SignedStride(exported.stride(dim), UnitSize(*type));

    // The data comes last, so that the operator is the one to report a null or misaligned pointer.
    result.tensor = WrapStrided(detail::ScratchLayout().Next(), shape, strides, *type, *devID);
    result.tensor.data = const_cast<void*>(exported.data());
    result.tensor.isReadOnly = !isWritten;
    // A dry run would take it for a mere shape, and the error would come only after the outputs were made.
    if (result.tensor.data == nullptr) result.tensor.CheckReadable(Op(), name);
    return result;
}

void Call::Finish() {
    context_.Synchronize();
    if (status_ != nullptr) CopyValues(statusOnGpu_, *status_, context_);
}

}  // namespace kbest::python
