// One call from Python: its arrays as tensors, its stream, and memory from the caller's framework.
#pragma once

#include <kbest/context.h>
#include <kbest/xtensor.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <forward_list>
#include <utility>

#include "arguments.h"
#include "without_gil.h"

namespace kbest::python {

// A Python array, and a tensor that borrows its memory.
struct Array {
    nb::object object;
    nb::ndarray<nb::ro> exported;  // keeps the memory alive
    XTensor tensor;
};

// `framework` is a Framework of _frameworks.py. The first array decides the device and the stream.
class Call : public Arguments {
public:
    Call(const char* op, nb::handle framework, nb::handle first, const char* name);
    // With the first array of an earlier call, which saves reading it again.
    Call(const char* op, nb::handle framework, const Array& first);

    const Array& FirstArray() const { return first_; }
    const XTensor& First() const { return first_.tensor; }
    const Context& GetContext() const { return context_; }
    bool IsCapturing() const { return isCapturing_; }
    // Whether Run waits for a GPU, because the framework shows no stream.
    bool MustWait() const { return mustWait_; }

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

    // A contiguous array of the first one's kind and on its device, with the shape and type of `like`.
    Array Output(const XTensor& like) const { return Output(like.GetShape(), like.dataType); }
    Array Output(const Shape& shape, TENSOR_DATA_TYPE type) const;

    // Returns plan(), a dry run with these options, and then gives them the call's stream and enough scratch.
    // So every check comes before a wild size could reach the allocator.
    template <class Options, class Plan>
    auto Prepare(Options& options, const Plan& plan) {
        std::size_t bytes = 0;
        options.context.dryRun = &bytes;
        auto shapes = plan();
        options.context = WithScratch(bytes);
        return shapes;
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
    Array Import(nb::handle method, nb::handle array, const char* name, bool takesBool, bool isWritten) const;
    Array Wrap(nb::handle array, nb::handle view, const char* name, bool takesBool, bool isWritten) const;
    XTensor* Keep(Array array) { return &others_.emplace_front(std::move(array)).tensor; }
    void FindStream();
    void Finish();

    nb::handle framework_;
    Array first_;
    Array scratch_;
    std::forward_list<Array> others_;
    XTensor* status_ = nullptr;
    XTensor statusOnGpu_;  // stands in for a status on the host, if the call waits
    Context context_;
    bool mustWait_ = false;
    bool isCapturing_ = false;
};

}  // namespace kbest::python
