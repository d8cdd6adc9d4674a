#include "topk/call.h"

#include <kbest/devices.h>

#include <bit>

#include "topk/cuda/planner.h"
#include "topk/stage.h"

namespace kbest::topk {

Call::Call(const XTensor* a, std::optional<core::Target> b, core::Target index, int dim, std::int64_t k,
           const TopKOptions& options)
    : core::Call(kOperator, a, dim, options.context), options_(options) {
    RequireK(k, 0);
    if (options.lengths != nullptr)
        Read(core::kExtra, {options.lengths, "the lengths tensor"}, core::OnePerRow(), core::kIndexTypes);
    if (options.algorithm < TopKAlgorithm::Auto || options.algorithm > TopKAlgorithm::Sort)
        Fail("the algorithm is ", options.algorithm, " but must be Auto, Heap, Radix or Sort");
    if (options.limits) CheckLimits(*options.limits);
    if (b) {
        WriteSelection(*b, index, core::Sized("k", k), options.indexType);
    } else {
        WriteIndex(core::kIndex, index, core::kIndexName, core::Sized("k", k), options.indexType);
    }
    if (options.status != nullptr) WriteStatus(options.status, ShapeOf(core::OnePerRow()));
}

Problem Call::ProblemOf(const core::Rows& rows) const {
    const bool hasValues = OutputAt(core::kOutput) != nullptr;
    const Table values = hasValues ? rows[core::kOutput] : Table{.length = rows[core::kIndex].length};
    return {rows[core::kInput], values,           rows[core::kIndex],
            rows[core::kExtra], options_.largest, options_.isSorted};
}

const DeviceLimits* Call::Limits() const {
    if (DevID() < 0) return nullptr;
    return options_.limits ? &*options_.limits : &GDevs.GetGPU(DevID()).limits;
}

TopKPlan Call::Explain(const DeviceLimits* gpu) const {
    if (WritesNothing()) return {.kernel = "none", .reason = "the result is empty", .launch = "none"};
    const core::Rows rows(*this);
    const Plan plan = MakePlan(ProblemOf(rows), options_.algorithm, gpu);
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
    if (!options_.limits || DevID() < 0) return;
    const DeviceLimits& real = GDevs.GetGPU(DevID()).limits;
    const auto checkAtMost = [&](const char* field, auto value, auto most) {
        if (value > most) Fail("limits.", field, " is ", value, " but GPU ", DevID(), " has only ", most);
    };
    checkAtMost("sharedBytesPerBlock", options_.limits->sharedBytesPerBlock, real.sharedBytesPerBlock);
    checkAtMost("maxClusterSize", options_.limits->maxClusterSize, real.maxClusterSize);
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
