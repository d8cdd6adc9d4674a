// A call that is checked and planned once, and can then run many times.
//
// An operator's front checks its tensors in an Arguments, and writes its work as a function of a Stages. A
// PreparedCall of those two keeps the stages' plans and the size of their scratch, so that a run only starts
// the work. To run on other memory, build the Arguments on Placeholders: see topk/topk.cpp.
#pragma once

#include <kbest/xtensor.h>

#include <cstddef>
#include <memory_resource>
#include <utility>

#include "core/fault_sink.h"
#include "core/stages.h"

namespace kbest::core {

// What a call keeps from one stage to the next, and from one run to the next.
struct Stages::Memory {
    // The plans form a list, in the order in which the stages ask for them. Each lies just after its link.
    struct alignas(std::max_align_t) Link {
        Link* next = nullptr;
    };

    alignas(Link) std::byte room[4096];  // enough for a usual call, which so allocates nothing
    std::pmr::monotonic_buffer_resource plans{room, sizeof(room), std::pmr::new_delete_resource()};
    Link first;
    Link* lastPlan = &first;
    FaultSink sink;
    bool hasSink = false;
    detail::FaultWords hostFaults{};
};

// It refers to its arguments and its work, which must outlive it. Only one thread may use it at a time.
class PreparedCall {
public:
    // Plans, which touches no element and no device.
    PreparedCall(const Arguments& arguments, Stages::Work work);

    // Runs in the arguments' present context, or in a dry run only reports the scratch. On the CPU, bad data
    // throws at the end.
    void Run();

private:
    void Measure();

    const Arguments& arguments_;
    Stages::Work work_;
    Stages::Memory memory_;
    std::size_t scratchBytes_ = 0;
    int cpuThreads_ = 0;  // that the plans are for
};

// Stands for one of a prepared call's tensors. It has that tensor's layout but owns nothing, and can point to
// the memory of any other tensor with the same layout.
class Placeholder {
public:
    // Null is a tensor that the call lacks.
    explicit Placeholder(const XTensor* model) { Describe(model); }

    // Returns false, and changes nothing, if the device, the type, the shape or the strides differ.
    bool PointTo(const XTensor* tensor);
    // For an output that the call has made here: `owner` gets it, and the placeholder keeps only its layout.
    void HandOver(XTensor& owner) { Describe(&(owner = std::move(tensor_))); }

    [[nodiscard]] XTensor* Get() { return isPresent_ ? &tensor_ : nullptr; }

private:
    void Describe(const XTensor* model);

    XTensor tensor_;
    bool isPresent_ = false;
};

}  // namespace kbest::core
