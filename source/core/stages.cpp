#include "core/stages.h"

#include <kbest/devices.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>
#include <kbest/trace.h>

#include <algorithm>
#include <memory_resource>

#include "core/arguments.h"
#include "core/faults.h"

namespace kbest::core {
namespace {

XTensor TensorOf(const Table& table, int devID) {
    return WrapStrided(table.data, {table.outer, table.inner, table.length},
                       {table.strides.outer, table.strides.inner, table.strides.along}, table.type, devID);
}

}  // namespace

// What a call keeps from one stage to the next.
struct Stages::Memory {
    // Each plan follows the address of the next.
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

Stages::Stages(const Arguments& arguments, Memory& memory)
    : arguments_(arguments),
      memory_(memory),
      gpu_(arguments.DevID() < 0 ? nullptr : &GDevs.GetGPU(arguments.DevID()).limits) {}

void Stages::Run(const Arguments& arguments, const void* operation, void (*call)(const void*, Stages&)) {
    const Context& context = arguments.GetContext();
    Memory memory;
    Stages stages(arguments, memory);
    call(operation, stages);
    if (context.dryRun != nullptr) {
        *context.dryRun = std::max(*context.dryRun, stages.peakBytes_);
        return;
    }

    const TraceRange range(arguments.Op());
    const DeviceGuard guard(arguments.DevID());
    const Scratch scratch(context, arguments.DevID(), stages.peakBytes_, arguments.Op());
    arguments.CheckScratchIsApart(scratch.Size());
    stages.stream_ = context.stream.HandleFor(arguments.DevID());
    stages.arrays_ = detail::ScratchLayout(scratch.Data());
    stages.isRunning_ = true;
    memory.lastPlan = &memory.first;
    call(operation, stages);
    if (memory.hostFaults.fault != 0) throw DecodeFault(memory.hostFaults.fault);
}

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

Table Stages::CopyOf(const Table& table) {
    const Table copy = NewTable(table, table.length, table.type);
    const int devID = arguments_.DevID();
    if (isRunning_) CopyValues(TensorOf(table, devID), TensorOf(copy, devID), arguments_.GetContext());
    return copy;
}

}  // namespace kbest::core
