#include "topk/call.h"

#include <kbest/devices.h>

#include <bit>

#include "topk/cuda/planner.h"
#include "topk/stage.h"

namespace kbest::topk {

Call::Call(const Operands& operands, const Settings& settings, const Context& context)
    : core::Call(kOperator, operands.input, settings.dim, context), settings_(settings) {
    RequireK(settings.k, 0);
    if (operands.lengths != nullptr)
        Read(core::kExtra, {operands.lengths, "the lengths tensor"}, core::OnePerRow(), core::kIndexTypes);
    if (settings.algorithm < TopKAlgorithm::Auto || settings.algorithm > TopKAlgorithm::Sort)
        Fail("the algorithm is ", settings.algorithm, " but must be Auto, Heap, Radix or Sort");
    if (settings.limits) CheckLimits(*settings.limits);
    const core::Along along = core::Sized("k", settings.k);
    if (operands.values) {
        WriteSelection(*operands.values, operands.index, along, settings.indexType);
    } else {
        WriteIndex(core::kIndex, operands.index, core::kIndexName, along, settings.indexType);
    }
    if (operands.status != nullptr) WriteStatus(operands.status, ShapeOf(core::OnePerRow()));
}

Problem Call::ProblemOf(const core::Rows& rows) const {
    const bool hasValues = OutputAt(core::kOutput) != nullptr;
    const Table values = hasValues ? rows[core::kOutput] : Table{.length = rows[core::kIndex].length};
    return {rows[core::kInput], values, rows[core::kIndex], rows[core::kExtra], settings_.largest,
            settings_.isSorted};
}

const DeviceLimits* Call::Limits() const {
    if (DevID() < 0) return nullptr;
    return settings_.limits ? &*settings_.limits : &GDevs.GetGPU(DevID()).limits;
}

TopKPlan Call::Explain(const DeviceLimits* gpu) const {
    if (WritesNothing()) return {.kernel = "none", .reason = "the result is empty", .launch = "none"};
    const core::Rows rows(*this);
    const Plan plan = MakePlan(ProblemOf(rows), settings_.algorithm, gpu);
    const auto explain = [&](const auto& own, const char* kernel, std::string launch) -> TopKPlan {
        return {own.algorithm,   kernel, own.reason, std::move(launch), rows.CopyBytes() + own.scratchBytes,
                rows.CopyBytes()};
    };
    if (const auto* cuda = std::get_if<CudaPlan>(&plan))
        return explain(*cuda, KernelName(*cuda), Describe(*cuda));
    const auto& cpu = std::get<CpuPlan>(plan);
    return explain(cpu, cpu.kernel,
                   MakeMessage(cpu.threads, cpu.threads == 1 ? " CPU thread" : " CPU threads"));
}

void Call::RequireLimitsFit() const {
    if (!settings_.limits || DevID() < 0) return;
    const DeviceLimits& real = GDevs.GetGPU(DevID()).limits;
    const auto checkAtMost = [&](const char* field, auto value, auto most) {
        if (value > most) Fail("limits.", field, " is ", value, " but GPU ", DevID(), " has only ", most);
    };
    checkAtMost("sharedBytesPerBlock", settings_.limits->sharedBytesPerBlock, real.sharedBytesPerBlock);
    checkAtMost("maxClusterSize", settings_.limits->maxClusterSize, real.maxClusterSize);
}

void CheckLimits(const DeviceLimits& limits) {
    const auto checkAtLeast = [](const char* field, auto value, auto least) {
        if (value < least)
            core::Fail(kOperator, "limits.", field, " is ", value, " but must be at least ", least);
    };
    // What every supported GPU has.
    checkAtLeast("multiprocessors", limits.multiprocessors, 1);
    checkAtLeast("threadsPerMultiprocessor", limits.threadsPerMultiprocessor, 1024);
    checkAtLeast("blocksPerMultiprocessor", limits.blocksPerMultiprocessor, 1);
    checkAtLeast("maxClusterSize", limits.maxClusterSize, 1);
    checkAtLeast("sharedBytesPerBlock", limits.sharedBytesPerBlock, std::size_t{48} << 10);
    checkAtLeast("sharedBytesPerMultiprocessor", limits.sharedBytesPerMultiprocessor,
                 limits.sharedBytesPerBlock);
    // A block finds its row by a shift.
    if (!std::has_single_bit(static_cast<unsigned>(limits.maxClusterSize)))
        core::Fail(kOperator, "limits.maxClusterSize is ", limits.maxClusterSize,
                   " but must be a power of two");
}

}  // namespace kbest::topk
