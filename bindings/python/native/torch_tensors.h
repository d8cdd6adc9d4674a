// Reads and makes PyTorch's tensors with no Python frame in between, and with no link to PyTorch.
#pragma once

#include <kbest/xtensor.h>
#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <optional>

#include "arguments.h"

namespace kbest::python {

// It takes only the usual case. Whatever it declines goes through the methods of Torch in _interop/torch.py,
// which also say what is wrong with a tensor.
class TorchTensors {
public:
    // `torch` is the module, whose Tensor has DLPack's table of C functions. `framework` is the Torch.
    // PyTorch's private names come from its `private`, so none is spelt here.
    TorchTensors(nb::handle torch, nb::handle framework);

    // Torch.run, whose first argument is an Operator. It goes straight to that operator's native function,
    // unless something watches PyTorch or a gradient is wanted.
    nb::object Run(const nb::args& arguments) const;

    // The description points into the tensor, so use it before any Python code runs.
    bool Describe(nb::handle tensor, nb::dlpack::dltensor& description) const;

    std::optional<CUstream_st*> CurrentStream(int devID) const;

    // Whether GiveMemory may be asked for this device: the CPU, or PyTorch's current GPU.
    bool AllocatesOn(int devID) const;
    // A new tensor with the first `order` axes of `planned`, which gets its address. Null if it declines.
    nb::object GiveMemory(XTensor& planned, int order) const;

private:
    bool IsUsual(const nb::args& arguments) const;
    bool TracksGradient(nb::handle tensor) const;
    bool Export(nb::handle tensor, nb::dlpack::dltensor& description) const;

    int (*export_)(void* tensor, nb::dlpack::dltensor* description) = nullptr;
    int (*currentStream_)(int deviceType, std::int32_t device, void** stream) = nullptr;
    nb::object torch_;
    nb::object framework_;
    nb::object runInPython_ = framework_.attr("run");
    nb::tuple watchers_{framework_.attr("private").attr("watchers")};
    nb::object dualLevel_ = framework_.attr("private").attr("dual_level");
    nb::object tensorType_ = torch_.attr("Tensor");
    nb::object parameterType_ = torch_.attr("nn").attr("Parameter");
    nb::handle requiresGrad_ = Interned("requires_grad");
    nb::handle native_ = Interned("native");
    nb::handle differentiable_ = Interned("differentiable");
    nb::object isGradEnabled_ = torch_.attr("is_grad_enabled");
    nb::object isNegated_ = tensorType_.attr("is_neg");
    nb::object storageOffset_ = tensorType_.attr("storage_offset");
    nb::object emptyOnCpu_ = framework_.attr("private").attr("empty_on_cpu");
    nb::object emptyOnCurrentGpu_ = framework_.attr("private").attr("empty_on_current_gpu");
    nb::object currentGpu_ = framework_.attr("private").attr("current_gpu");
    std::array<nb::object, std::size(kAllDataTypes)> dtypes_;
};

}  // namespace kbest::python
