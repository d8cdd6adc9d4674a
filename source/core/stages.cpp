#include "core/stages.h"

#include <kbest/devices.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include <algorithm>

#include "core/arguments.h"
#include "core/faults.h"
#include "core/prepared_call.h"

namespace kbest::core {

Stages::Stages(const Arguments& arguments, Memory& memory)
    : arguments_(arguments),
      memory_(memory),
      gpu_(arguments.DevID() < 0 ? nullptr : &GDevs.GetGPU(arguments.DevID()).limits) {
    memory.lastPlan = &memory.first;
    memory.sink = {};
    memory.hasSink = false;
    memory.hostFaults = {};
}

void Stages::Run(const Arguments& arguments, Work work) { PreparedCall(arguments, work).Run(); }

const FaultSink& Stages::Faults() {
    if (isRunning_ && !memory_.hasSink) {
        memory_.sink = SinkFor(arguments_, memory_.hostFaults);
        memory_.hasSink = true;
    }
    return memory_.sink;
}

void* Stages::RoomForPlan(std::size_t bytes) {
    using Link = Memory::Link;
    Link*& last = memory_.lastPlan;
    if (!isRunning_) last->next = new (memory_.plans.allocate(sizeof(Link) + bytes)) Link;
    last = last->next;
    return last + 1;
}

void* Stages::Borrow(std::size_t bytes) {
    peakBytes_ = std::max(peakBytes_, arrays_.Bytes() + bytes);
    return arrays_.Next();
}

Table Stages::NewTable(const Table& like, std::int64_t length, TENSOR_DATA_TYPE type) {
    // Rows with a zero stride take no memory, so there may be more of them than any copy could hold.
    if (like.RowCount() > kMaxElements / length) {
        throw OutOfMemory(MakeMessage(arguments_.Op(), ": no scratch for ", like.RowCount(), " rows of ",
                                      length, " items"));
    }
    void* const data = NewArray<std::byte>(like.RowCount() * length * UnitSize(type));
    return Table::Dense(data, type, like.outer, like.inner, length);
}

XTensor Stages::DenseCopy(const XTensor& original, bool isRead, std::span<const std::int64_t> strides) {
    XTensor copy = WrapTensor(NewArray<std::byte>(original.GetDataSizeInChar()), original.GetShape(),
                              original.dataType, original.devID);
    std::ranges::copy(strides, copy.strides);
    if (isRead && isRunning_) CopyValues(original, copy, arguments_.GetContext());
    return copy;
}

void Stages::CopyBack(const XTensor& copy, XTensor& original) const {
    if (isRunning_) CopyValues(copy, original, arguments_.GetContext());
}

}  // namespace kbest::core
