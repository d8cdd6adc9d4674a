#include "core/prepared_call.h"

#include <kbest/devices.h>
#include <kbest/trace.h>

#include <algorithm>

#include "core/arguments.h"
#include "core/threads.h"

namespace kbest::core {
namespace {

int CpuThreadsFor(const Arguments& arguments) { return arguments.DevID() < 0 ? CpuThreads() : 0; }

}  // namespace

PreparedCall::PreparedCall(const Arguments& arguments, Stages::Work work)
    : arguments_(arguments), work_(work) {
    Measure();
}

void PreparedCall::Measure() {
    cpuThreads_ = 0;  // If the work throws, the next run measures again.
    memory_.plans.release();
    Stages stages(arguments_, memory_);
    work_(stages);
    scratchBytes_ = stages.peakBytes_;
    cpuThreads_ = CpuThreadsFor(arguments_);
}

void PreparedCall::Run() {
    // On the CPU, plans and scratch depend on the number of threads, which the program may change at any
    // time.
    if (cpuThreads_ != CpuThreadsFor(arguments_)) Measure();
    const Context& context = arguments_.GetContext();
    if (context.dryRun != nullptr) {
        *context.dryRun = std::max(*context.dryRun, scratchBytes_);
        return;
    }

    const TraceRange range(arguments_.Op());
    const DeviceGuard guard(arguments_.DevID());
    const Scratch scratch(context, arguments_.DevID(), scratchBytes_, arguments_.Op());
    arguments_.CheckScratchIsApart(scratch.Size());
    Stages stages(arguments_, memory_);
    stages.stream_ = context.stream.HandleFor(arguments_.DevID());
    stages.arrays_ = detail::ScratchLayout(scratch.Data());
    stages.isRunning_ = true;
    work_(stages);
    if (memory_.hostFaults.fault != 0) throw DecodeFault(memory_.hostFaults.fault);
}

void Placeholder::Describe(const XTensor* model) {
    isPresent_ = model != nullptr;
    if (!isPresent_) return;
    tensor_.devID = model->devID;
    tensor_.order = model->order;
    std::ranges::copy(model->dimSize, tensor_.dimSize);
    std::ranges::copy(model->strides, tensor_.strides);
    tensor_.dataType = model->dataType;
    tensor_.unitSize = model->unitSize;
    tensor_.unitNum = model->unitNum;
    tensor_.data = model->data;
    tensor_.isReadOnly = model->isReadOnly;
}

bool Placeholder::PointTo(const XTensor* tensor) {
    if (tensor == nullptr || !isPresent_) return tensor == nullptr && !isPresent_;
    if (tensor->devID != tensor_.devID || tensor->order != tensor_.order ||
        tensor->dataType != tensor_.dataType)
        return false;
    for (int axis = 0; axis < tensor_.order; ++axis) {
        if (tensor->dimSize[axis] != tensor_.dimSize[axis] || tensor->strides[axis] != tensor_.strides[axis])
            return false;
    }
    tensor_.data = tensor->data;
    tensor_.isReadOnly = tensor->isReadOnly;
    return true;
}

}  // namespace kbest::core
