// One call from Python: its arrays as tensors, its stream, and memory from the caller's framework.
#pragma once

#include <kbest/context.h>
#include <kbest/xtensor.h>
#include <nanobind/ndarray.h>

#include <array>
#include <cstddef>
#include <forward_list>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>

#include "arguments.h"
#include "torch_tensors.h"
#include "without_gil.h"

namespace kbest::python {

// A Python array, and a tensor that borrows its memory.
struct Array {
    Array() = default;
    Array(nb::object array, nb::ndarray<nb::ro> memory, XTensor&& view)
        : object(std::move(array)), exported(std::move(memory)), tensor(std::move(view)) {}

    nb::object object;
    nb::ndarray<nb::ro> exported;  // keeps the memory alive
    XTensor tensor;
};

// `framework` is a Framework of _interop/base.py. The first array decides the device and the stream.
// If the framework `defers`, its arrays are only shapes, and XLA runs the work later: see xla.h.
class Call : public Arguments {
public:
    Call(const char* op, nb::handle framework, nb::handle first, const char* name);
    // With the first array of an earlier call, which saves reading it again.
    Call(const char* op, nb::handle framework, const Array& first);
    // With no arrays, and so only for reading options.
    explicit Call(const char* op) : Arguments(op) {}

    const Array& FirstArray() const { return *first_; }
    const XTensor& First() const { return first_->tensor; }
    const Context& GetContext() const { return context_; }
    bool IsCapturing() const { return First().devID >= 0 && context_.stream.IsCapturing(); }
    // Whether Run waits for a GPU, because the framework shows no stream.
    bool MustWait() const { return mustWait_; }

    // As in PyTorch, a first array with no axes is a row of one item, and the outputs have no axes either.
    // Returns whether it is one.
    bool TakeScalarAsRow();

    // The tensors last as long as the call.
    const XTensor& Input(nb::handle array, const char* name);
    XTensor& Target(nb::handle array, const char* name);
    // These give null for None. Only flags may be bool, so that a mask is never read as a list of words.
    const XTensor* Optional(nb::handle array, const char* name);
    const XTensor* OptionalFlags(nb::handle array, const char* name);
    const XTensor* OptionalIndices(nb::handle arrayOrList, const char* name);
    XTensor* OptionalTarget(nb::handle array, const char* name);
    XTensor* Status(nb::handle array, const char* name);

    // X_INT or X_INT64.
    TENSOR_DATA_TYPE IndexType(nb::handle dtype, const char* name) const;
    TENSOR_DATA_TYPE DefaultIndexType() const;
    std::optional<TENSOR_DATA_TYPE> OptionalType(nb::handle dtype, const char* name) const;

    // A contiguous array of the first one's kind and on its device.
    Array& Output(const Shape& shape, TENSOR_DATA_TYPE type);
    // The same for an output of a dry run, which so gets its memory.
    Array& Output(XTensor&& planned);

    // Runs an operator, and returns its outputs. op(options) is the operator's form that makes its outputs,
    // and is called as a dry run, so every check comes before a wild size could reach the allocator.
    // op(options, outputs...) does the work. It may outlast the call, and so copies all but the tensors.
    template <class Options, class Operator>
    nb::tuple Operate(Options& options, const Operator& op) {
        return Operate(
            options, [&](const Options& dry) { return OutputsOf(op(dry)); },
            [op](const Options& chosen, const auto& outputs) {
                std::apply([&](auto*... each) { op(chosen, each->tensor...); }, outputs);
            });
    }

    // The same in two parts, for outputs that differ from those which the operator would make. plan(options)
    // makes the dry run, and then a std::array of pointers to new outputs, which run(options, outputs) fills.
    template <class Options, class Plan, class Work>
    nb::tuple Operate(Options& options, const Plan& plan, const Work& run) {
        std::size_t bytes = 0;
        options.context.dryRun = &bytes;
        const auto outputs = plan(options);
        auto results =
            std::apply([](const auto*... each) { return nb::make_tuple(each->object...); }, outputs);
        if (isDeferred_) {
            Defer([=](const Context& context) mutable {
                options.context = context;
                run(options, outputs);
            });
        } else if (!onlyChecks_) {
            options.context = WithScratch(bytes);
            Run([&] { run(options, outputs); });
        }
        return results;
    }

    // The context with that much scratch. On a GPU it comes from the framework's allocator, which has most
    // of the card's memory. The CPU uses our pool, and so does a graph that the framework would not protect.
    const Context& WithScratch(std::size_t bytes);

    // Runs `work` without the GIL. Bad data raises here if the work has finished by then.
    template <class Work>
    void Run(Work&& work) {
        // A child cannot use CUDA, so a fork need not wait for a GPU.
        const WithoutGil release(/*delaysForks=*/First().devID < 0);
        std::forward<Work>(work)();
        if (mustWait_) Finish();
    }

private:
    // What an argument may be, beyond an array of numbers that is only read.
    struct Use {
        bool takesBool = false;
        bool isWritten = false;
    };

    // Gives memory to what a dry run returned: a tensor, or a struct of two or three.
    template <class Planned>
    auto OutputsOf(Planned planned) {
        if constexpr (std::is_same_v<Planned, XTensor>) {
            return std::array{&Output(std::move(planned))};
        } else if constexpr (sizeof(Planned) == 2 * sizeof(XTensor)) {
            auto& [first, second] = planned;
            return std::array{&Output(std::move(first)), &Output(std::move(second))};
        } else {
            auto& [first, second, third] = planned;
            return std::array{&Output(std::move(first)), &Output(std::move(second)),
                              &Output(std::move(third))};
        }
    }

    Array& Import(nb::handle method, nb::handle object, const char* name, Use use);
    // The description lasts as long as `exported`.
    nb::dlpack::dltensor Export(nb::handle object, nb::handle view, const char* name,
                                nb::ndarray<nb::ro>& exported) const;
    XTensor Wrap(nb::handle object, const nb::dlpack::dltensor& described, const char* name, Use use) const;
    XTensor ReadBuffer(nb::handle buffer, const char* name, Use use) const;
    TENSOR_DATA_TYPE CheckType(nb::handle object, std::optional<TENSOR_DATA_TYPE> type, const char* name,
                               Use use) const;

    void ReadFramework();
    void ReadDevice();
    void Defer(std::function<void(const Context&)> work);
    void Finish();

    nb::handle framework_;
    const TorchTensors* torch_ = nullptr;
    std::forward_list<Array> arrays_;
    Array* first_ = nullptr;
    XTensor* status_ = nullptr;
    XTensor* statusOnGpu_ = nullptr;  // stands in for a status on the host, if the call waits
    Context context_;
    bool torchAllocates_ = false;
    bool isDeferred_ = false;
    bool onlyChecks_ = false;
    bool isScalar_ = false;
    bool mustWait_ = false;
};

}  // namespace kbest::python
