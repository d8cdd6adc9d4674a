#include "call.h"

#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/scratch_layout.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <map>
#include <span>

#include "dtypes.h"
#include "xla.h"

namespace kbest::python {
namespace {

std::optional<int> DeviceOf(nb::dlpack::device device) {
    const int kind = device.device_type;
    if (kind == nb::device::cpu::value || kind == nb::device::cuda_host::value) return -1;
    if (kind == nb::device::cuda::value || kind == nb::device::cuda_managed::value) return device.device_id;
    return std::nullopt;
}

// CuPy can divide a negative stride in bytes as if it were unsigned. Going back to bytes undoes that.
std::int64_t SignedStride(std::int64_t stride, int unitSize) {
    if (stride == static_cast<std::int32_t>(stride)) return stride;
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(stride) * unitSize) / unitSize;
}

std::string Text(nb::handle value) { return nb::str(value).c_str(); }

// Of a Framework.
struct Members {
    nb::handle view = Interned("view");
    nb::handle writableView = Interned("writable_view");
    nb::handle statusView = Interned("status_view");
    nb::handle empty = Interned("empty");
    nb::handle stream = Interned("stream");
    nb::handle defaultIndexType = Interned("default_index_dtype");
    nb::handle reservesGraphMemory = Interned("reserves_graph_memory");
    nb::handle shortcut = Interned("shortcut");
    nb::handle defers = Interned("defers");
    nb::handle onlyChecks = Interned("only_checks");
};

const Members& TheMembers() {
    static const Members kMembers;
    return kMembers;
}

// For a framework that shows no stream. Nobody else uses this one, so all that it reports is the caller's.
const Stream& OwnStream(int devID) {
    thread_local std::map<int, Stream> streams;
    if (!streams.contains(devID)) streams.emplace(devID, Stream::Create(devID));
    return streams.at(devID);
}

}  // namespace

Call::Call(const char* op, nb::handle framework, nb::handle first, const char* name)
    : Arguments(op), framework_(framework) {
    ReadFramework();
    first_ = &Import(TheMembers().view, first, name, {.takesBool = true});
    ReadDevice();
}

Call::Call(const char* op, nb::handle framework, const Array& first) : Arguments(op), framework_(framework) {
    ReadFramework();
    first_ = &arrays_.emplace_front(first.object, first.exported, View(first.tensor));
    ReadDevice();
}

void Call::ReadFramework() {
    const nb::object shortcut = framework_.attr(TheMembers().shortcut);
    if (!shortcut.is_none()) {
        torch_ = nb::inst_ptr<TorchTensors>(shortcut);
    } else {
        isDeferred_ = nb::cast<bool>(framework_.attr(TheMembers().defers));
        onlyChecks_ = nb::cast<bool>(framework_.attr(TheMembers().onlyChecks));
    }
}

void Call::ReadDevice() {
    const int devID = First().devID;
    torchAllocates_ = torch_ != nullptr && torch_->AllocatesOn(devID);
    if (devID < 0) return;
    if (const auto handle = torch_ != nullptr ? torch_->CurrentStream(devID) : std::nullopt) {
        context_.stream = Stream::Borrow(devID, *handle);
        return;
    }
    const nb::object stream = framework_.attr(TheMembers().stream)(devID);
    mustWait_ = stream.is_none();
    context_.stream =
        mustWait_ ? OwnStream(devID)
                  : Stream::Borrow(devID, reinterpret_cast<CUstream_st*>(nb::cast<std::uintptr_t>(stream)));
}

bool Call::TakeScalarAsRow() {
    isScalar_ = First().order == 0;
    if (isScalar_) first_->tensor.Reshape(1);
    return isScalar_;
}

const XTensor& Call::Input(nb::handle array, const char* name) {
    return Import(TheMembers().view, array, name, {.takesBool = true}).tensor;
}

XTensor& Call::Target(nb::handle array, const char* name) {
    return Import(TheMembers().writableView, array, name, {.takesBool = true, .isWritten = true}).tensor;
}

const XTensor* Call::OptionalIndices(nb::handle arrayOrList, const char* name) {
    if (arrayOrList.is_none() || nb::hasattr(arrayOrList, "__dlpack__")) return Optional(arrayOrList, name);
    if (IsCapturing()) FailType(name, "is a list, which a graph cannot read. Pass an array on the GPU");
    const std::vector<int> list = Nested<std::vector<int>>(arrayOrList, name);
    const XTensor& indices = Output({std::ssize(list)}, X_INT).tensor;
    XMemCopy(indices.data, indices.devID, list.data(), -1, list.size() * sizeof(int), context_.stream);
    return &indices;
}

const XTensor* Call::Optional(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : &Import(TheMembers().view, array, name, {}).tensor;
}

const XTensor* Call::OptionalFlags(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : &Input(array, name);
}

XTensor* Call::OptionalTarget(nb::handle array, const char* name) {
    if (array.is_none()) return nullptr;
    return &Import(TheMembers().writableView, array, name, {.isWritten = true}).tensor;
}

XTensor* Call::Status(nb::handle array, const char* name) {
    if (array.is_none()) return nullptr;
    status_ = &Import(TheMembers().statusView, array, name, {.isWritten = true}).tensor;
    if (!mustWait_) return status_;
    statusOnGpu_ = &arrays_.emplace_front().tensor;
    *statusOnGpu_ = MakeTensor(status_->GetShape(), status_->dataType, First().devID, context_, Op());
    return statusOnGpu_;
}

TENSOR_DATA_TYPE Call::IndexType(nb::handle dtype, const char* name) const {
    static const std::vector<const char*> kChoices = {"int32", "int64"};
    if (dtype.is_none()) return DefaultIndexType();
    return Choice(framework_.attr("dtype_name")(dtype), name, kChoices) == 0 ? X_INT : X_INT64;
}

TENSOR_DATA_TYPE Call::DefaultIndexType() const {
    if (torch_ != nullptr) return X_INT64;
    const nb::object name = framework_.attr(TheMembers().defaultIndexType);
    return name.equal(NameOf(X_INT64)) ? X_INT64 : X_INT;
}

std::optional<TENSOR_DATA_TYPE> Call::OptionalType(nb::handle dtype, const char* name) const {
    if (dtype.is_none()) return std::nullopt;
    const std::string text = Text(framework_.attr("dtype_name")(dtype));
    const std::optional<TENSOR_DATA_TYPE> type = TypeOf(text);
    if (!type) FailType(name, MakeMessage("is ", text, " but must be ", TypesTakenBy(Op(), name)));
    return type;
}

Array& Call::Output(const Shape& shape, TENSOR_DATA_TYPE type) {
    return Output(ShapeOnly(shape, type, First().devID));
}

Array& Call::Output(XTensor&& planned) {
    Array& output = arrays_.emplace_front(nb::object(), nb::ndarray<nb::ro>(), std::move(planned));
    XTensor& tensor = output.tensor;
    const int order = isScalar_ && tensor.unitNum == 1 ? 0 : tensor.order;
    if (torchAllocates_) output.object = torch_->GiveMemory(tensor, order);
    if (output.object.is_valid()) return output;

    const nb::object sizes = ToTuple(std::span(tensor.dimSize).first(order));
    const nb::tuple made(framework_.attr(TheMembers().empty)(first_->object, sizes, NameOf(tensor.dataType)));
    output.object = made[0];
    if (nb::isinstance<nb::int_>(made[1])) {
        tensor.data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(made[1]));
    } else {
        tensor.data = Export(output.object, made[1], "an output", output.exported).data;
    }
    return output;
}

const Context& Call::WithScratch(std::size_t bytes) {
    if (bytes == 0 || First().devID < 0) return context_;
    if (!nb::cast<bool>(framework_.attr(TheMembers().reservesGraphMemory)) && IsCapturing()) return context_;
    context_.scratch = Output({static_cast<std::int64_t>(bytes)}, X_INT8).tensor.data;
    context_.scratchBytes = bytes;
    return context_;
}

Array& Call::Import(nb::handle method, nb::handle object, const char* name, Use use) {
    const auto keep = [&](nb::ndarray<nb::ro> exported, XTensor&& tensor) -> Array& {
        return arrays_.emplace_front(nb::borrow(object), std::move(exported), std::move(tensor));
    };
    nb::dlpack::dltensor described;
    if (torch_ != nullptr && !use.isWritten && torch_->Describe(object, described))
        return keep({}, Wrap(object, described, name, use));
    nb::object view;
    try {
        view = framework_.attr(method)(object);
    } catch (nb::python_error& error) {
        // The framework says what is wrong, and we say with which argument.
        const std::string problem = Text(error.value());
        if (error.matches(PyExc_TypeError)) FailType(name, problem);
        if (error.matches(PyExc_ValueError)) FailValue(name, problem);
        if (error.matches(PyExc_BufferError)) FailType(name, "cannot be shared through DLPack: " + problem);
        throw;
    }
    if (isDeferred_) return keep({}, ReadBuffer(object, name, use));
    nb::ndarray<nb::ro> exported;
    described = Export(object, view, name, exported);
    return keep(std::move(exported), Wrap(object, described, name, use));
}

XTensor Call::ReadBuffer(nb::handle buffer, const char* name, Use use) const {
    const TENSOR_DATA_TYPE type = CheckType(buffer, TypeOf(Text(buffer.attr("dtype"))), name, use);
    const std::vector<std::int64_t> sizes = List(buffer.attr("shape"), name);
    return ShapeOnly(Shape(static_cast<int>(sizes.size()), sizes.data(), Op()), type);
}

nb::dlpack::dltensor Call::Export(nb::handle object, nb::handle view, const char* name,
                                  nb::ndarray<nb::ro>& exported) const {
    const bool isBFloat16Bits = nb::isinstance<nb::tuple>(view);
    if (!nb::try_cast(isBFloat16Bits ? nb::object(view[0]) : view, exported, false)) {
        // NumPy also refuses to share a good dtype that is swapped or packed, and nanobind hides its reason.
        const bool blamesLayout = nb::hasattr(object, "strides");
        FailType(name, MakeMessage(
                           "has dtype ", Text(object.attr("dtype")),
                           blamesLayout ? " and byte strides " + Text(object.attr("strides")) : "",
                           " but must be ", TypesTakenBy(Op(), name),
                           blamesLayout ? ", in native byte order and with strides of whole elements" : ""));
    }
    nb::dlpack::dltensor described{
        .data = const_cast<void*>(exported.data()),
        .device = {exported.device_type(), exported.device_id()},
        .ndim = static_cast<std::int32_t>(exported.ndim()),
        .dtype = exported.dtype(),
        .shape = const_cast<std::int64_t*>(exported.shape_ptr()),
        .strides = const_cast<std::int64_t*>(exported.stride_ptr()),
    };
    if (isBFloat16Bits) described.dtype.code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
    return described;
}

TENSOR_DATA_TYPE Call::CheckType(nb::handle object, std::optional<TENSOR_DATA_TYPE> type, const char* name,
                                 Use use) const {
    if (type && (use.takesBool || type != X_BOOL)) return *type;
    FailType(name, MakeMessage("has dtype ", Text(object.attr("dtype")), " but must be ",
                               TypesTakenBy(Op(), name)));
}

XTensor Call::Wrap(nb::handle object, const nb::dlpack::dltensor& described, const char* name,
                   Use use) const {
    const TENSOR_DATA_TYPE type = CheckType(object, TypeOf(described.dtype), name, use);
    const std::optional<int> devID = DeviceOf(described.device);
    if (!devID)
        FailValue(name, MakeMessage("is on ", Text(object.attr("device")), ", not the CPU or a CUDA GPU"));

    const Shape shape(described.ndim, described.shape, Op());
    std::array<std::int64_t, kMaxOrder> allStrides{};
    const auto strides = std::span(allStrides).first(described.ndim);
    for (std::size_t dim = 0; dim < strides.size(); ++dim)
        strides[dim] = SignedStride(described.strides[dim], UnitSize(type));

    // The data comes last, so that the operator is the one to report a null or misaligned pointer.
    XTensor tensor = WrapStrided(detail::ScratchLayout().Next(), shape, strides, type, *devID);
    tensor.data = described.data;
    tensor.isReadOnly = !use.isWritten;
    // A dry run would take it for a mere shape, and the error would come only after the outputs were made.
    if (tensor.data == nullptr) tensor.CheckReadable(Op(), name);
    return tensor;
}

void Call::Defer(std::function<void(const Context&)> work) {
    KeepForXla(Text(framework_.attr("key")), std::move(arrays_), std::move(work));
}

void Call::Finish() {
    context_.Synchronize();
    if (status_ != nullptr) CopyValues(*statusOnGpu_, *status_, context_);
}

}  // namespace kbest::python
