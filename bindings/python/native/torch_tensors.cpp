#include "torch_tensors.h"

#include <cstdint>
#include <span>
#include <utility>

namespace kbest::python {
namespace {

// DLPack's DLPackExchangeAPI, in major version 1, as far as we use it.
struct ExchangeTable {
    std::uint32_t majorVersion;
    std::uint32_t minorVersion;
    const ExchangeTable* olderTable;
    void* unused[3];
    int (*exportWithoutOwning)(void* array, nb::dlpack::dltensor* description);
    int (*currentStream)(int deviceType, std::int32_t device, void** stream);
};

constexpr int kMaxArguments = 16;
constexpr std::uintptr_t kMaxOffsetBytes = std::uintptr_t{1} << 44;  // 16 TiB, which no tensor reaches

bool IsTrue(const nb::object& flag) { return flag.ptr() == Py_True; }

}  // namespace

// DLPack's table can also make a tensor, but one whose storage is foreign to PyTorch: it cannot be resized,
// and record_stream ignores it. The functions here are those that torch.compile's own code allocates with.
TorchTensors::TorchTensors(nb::handle torch, nb::handle framework)
    : torch_(nb::borrow(torch)), framework_(nb::borrow(framework)) {
    const nb::object capsule = tensorType_.attr("__dlpack_c_exchange_api__");
    const auto* table =
        static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (table == nullptr) throw nb::python_error();
    while (table != nullptr && table->majorVersion != 1) table = table->olderTable;
    if (table != nullptr) {
        export_ = table->exportWithoutOwning;
        currentStream_ = table->currentStream;
    }
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) dtypes_.at(type) = torch.attr(DataTypeName(type));
}

nb::object TorchTensors::Run(const nb::args& arguments) const {
    const bool isUsual = IsUsual(arguments);
    // The native function takes the framework in the operator's place.
    std::array<PyObject*, kMaxArguments> stack{};
    for (std::size_t i = 0; i < arguments.size(); ++i) stack.at(i) = arguments[i].ptr();
    if (isUsual) stack[0] = framework_.ptr();
    const nb::object function = isUsual ? nb::object(arguments[0].attr(native_)) : runInPython_;
    auto results = nb::steal(PyObject_Vectorcall(function.ptr(), stack.data(), arguments.size(), nullptr));
    if (!results.is_valid()) throw nb::python_error();
    return results;
}

bool TorchTensors::IsUsual(const nb::args& arguments) const {
    for (const nb::handle watcher : watchers_) {
        if (IsTrue(watcher())) return false;
    }
    if (nb::cast<int>(dualLevel_()) >= 0) return false;
    const auto count = nb::cast<std::size_t>(arguments[0].attr(differentiable_));
    for (std::size_t i = 1; i <= count; ++i) {
        if (nb::isinstance(arguments[i], tensorType_) && TracksGradient(arguments[i])) return false;
    }
    return true;
}

bool TorchTensors::TracksGradient(nb::handle tensor) const {
    return IsTrue(tensor.attr(requiresGrad_)) && IsTrue(isGradEnabled_());
}

bool TorchTensors::Export(nb::handle tensor, nb::dlpack::dltensor& description) const {
    if (export_ == nullptr || export_(tensor.ptr(), &description) != 0) {
        PyErr_Clear();
        return false;
    }
    description.data = static_cast<char*>(description.data) + std::exchange(description.byte_offset, 0);
    return true;
}

bool TorchTensors::Describe(nb::handle tensor, nb::dlpack::dltensor& description) const {
    if (!tensor.type().is(tensorType_) && !tensor.type().is(parameterType_)) return false;
    if (TracksGradient(tensor) || IsTrue(isNegated_(tensor))) return false;
    if (!Export(tensor, description)) return false;
    // With no storage the address is the offset alone. Most real addresses are too high for that.
    const auto address = reinterpret_cast<std::uintptr_t>(description.data);
    if (address >= kMaxOffsetBytes) return true;
    return address != nb::cast<std::uintptr_t>(storageOffset_(tensor)) * (description.dtype.bits / 8);
}

std::optional<CUstream_st*> TorchTensors::CurrentStream(int devID) const {
    void* stream = nullptr;
    if (currentStream_ != nullptr && currentStream_(nb::device::cuda::value, devID, &stream) == 0)
        return static_cast<CUstream_st*>(stream);
    PyErr_Clear();
    return std::nullopt;
}

bool TorchTensors::AllocatesOn(int devID) const { return devID < 0 || nb::cast<int>(currentGpu_()) == devID; }

nb::object TorchTensors::GiveMemory(XTensor& planned, int order) const {
    const nb::object sizes = ToTuple(std::span(planned.dimSize).first(order));
    const nb::object strides = ToTuple(std::span(planned.strides).first(order));
    PyObject* const stack[] = {sizes.ptr(), strides.ptr(), dtypes_.at(planned.dataType).ptr()};
    const nb::object& empty = planned.devID < 0 ? emptyOnCpu_ : emptyOnCurrentGpu_;
    auto tensor = nb::steal(PyObject_Vectorcall(empty.ptr(), stack, std::size(stack), nullptr));
    nb::dlpack::dltensor description;
    if (!tensor.is_valid() || !Export(tensor, description)) {
        PyErr_Clear();
        return {};
    }
    planned.data = description.data;
    return tensor;
}

}  // namespace kbest::python
