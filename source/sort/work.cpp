#include "sort/work.h"

#include <kbest/devices.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include <variant>

#include "front/threads.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cuda/cuda_topk.h"
#include "topk/cuda/planner.h"

namespace kbest::sort {
namespace {

void* FirstItem(const Table& table) {
    return static_cast<std::byte*>(table.data) + table.first * UnitSize(table.type);
}

topk::Problem ProblemOf(const Selection& selection) {
    return {.dataType = selection.input.type,
            .outer = selection.input.outer,
            .n = selection.input.length,
            .inner = selection.input.inner,
            .k = selection.values.length,
            .largest = selection.largest,
            .sorted = selection.sorted,
            .input = FirstItem(selection.input),
            .inputStrides = selection.input.strides,
            .values = FirstItem(selection.values),
            .valueStrides = selection.values.strides,
            .index = FirstItem(selection.index),
            .indexStrides = selection.index.strides,
            .indexIs64 = selection.index.type == X_INT64,
            .lengths = FirstItem(selection.lengths),
            .lengthStrides = selection.lengths.strides,
            .lengthsAre64 = selection.lengths.type == X_INT64};
}

XTensor TensorOf(const Table& table, int devID) {
    return WrapStrided(FirstItem(table), {table.outer, table.inner, table.length},
                       {table.strides.outer, table.strides.inner, table.strides.along}, table.type, devID);
}

}  // namespace

Work::Work(const char* op, int devID, const Context& context, void* scratch, bool runs)
    : op_(op),
      devID_(devID),
      context_(context),
      gpu_(devID < 0 ? nullptr : &GDevs.GetGPU(devID).limits),
      scratch_(static_cast<std::byte*>(scratch)),
      runs_(runs) {}

void* Work::Borrow(std::size_t bytes) {
    peakBytes_ = std::max(peakBytes_, tableBytes_ + bytes);
    return runs_ ? scratch_ + tableBytes_ : front::Placeholder();
}

Table Work::NewTable(const Table& like, std::int64_t length, TENSOR_DATA_TYPE type) {
    // Rows with a zero stride take no memory, so there may be more of them than any copy could hold.
    if (like.RowCount() > kMaxElements / length) {
        throw OutOfMemory(
            MakeMessage(op_, ": no scratch for ", like.RowCount(), " rows of ", length, " items"));
    }
    const std::size_t bytes = front::AlignedBytes(like.RowCount() * length * UnitSize(type));
    const Table table{Borrow(bytes), type, like.outer, like.inner, length, {like.inner * length, 1, length}};
    tableBytes_ += bytes;
    return table;
}

Table Work::CopyOf(const Table& table) {
    const Table copy = NewTable(table, table.length, table.type);
    if (runs_) CopyValues(TensorOf(table, devID_), TensorOf(copy, devID_), context_);
    return copy;
}

void Work::TopK(const Selection& selection) {
    const topk::Problem problem = ProblemOf(selection);
    if (gpu_ == nullptr) {
        const topk::CpuPlan plan = topk::PlanCpu(problem, selection.algorithm, front::CpuThreads());
        void* const scratch = Borrow(plan.scratchBytes);
        if (runs_) topk::RunCpu(problem, plan, scratch);
    } else {
        const topk::CudaPlan plan = topk::PlanCuda(problem, selection.algorithm, *gpu_).value();
        void* const scratch = Borrow(plan.scratchBytes);
        if (runs_) topk::RunCuda(problem, plan, scratch, GpuStream());
    }
}

void Work::Sort(Problem problem, SortAlgorithm algorithm, bool isInPlace) {
    // On the CPU, TopK with k = n is the only way.
    const Plan plan = gpu_ == nullptr ? MergePlan{} : PlanSort(problem.input, algorithm, *gpu_);
    if (const auto* block = std::get_if<BlockPlan>(&plan)) {
        if constexpr (KBEST_WITH_CUDA) {
            if (runs_) LaunchBlockSort(problem, *block, GpuStream());
        }
        return;
    }
    // The others look up NaNs and zeros in the input while they write the result.
    if (isInPlace) problem.input = CopyOf(problem.input);
    if (const auto* radix = std::get_if<RadixPlan>(&plan)) {
        if constexpr (KBEST_WITH_CUDA) {
            void* const scratch = Borrow(radix->ScratchBytes());
            if (runs_) LaunchRadixSort(problem, *radix, scratch, GpuStream());
        }
        return;
    }
    TopK({.input = problem.input,
          .values = problem.values,
          .index = problem.index,
          .largest = problem.descending,
          .algorithm = gpu_ == nullptr ? TopKAlgorithm::Auto : TopKAlgorithm::Sort});
}

void Work::Scan(const DistinctScan& scan) const {
    if (!runs_) return;
    if (gpu_ == nullptr) return RunDistinctScan(scan);
    if constexpr (KBEST_WITH_CUDA) LaunchDistinctScan(scan, GpuStream());
}

Table TableOf(const front::Call& call, const front::Rows& rows, int slot) {
    const XTensor* tensor = call.AllTensors()[slot];
    if (tensor == nullptr) return {};
    const front::Operand& operand = rows[slot];
    return {.data = operand.data,
            .type = tensor->dataType,
            .outer = rows.Outer(),
            .inner = rows.Inner(),
            .length = call.HasAxis(slot) ? tensor->dimSize[call.Dim()] : 1,
            .strides = {operand.outer, operand.along, operand.inner}};
}

std::int64_t WorstBits(TENSOR_DATA_TYPE type, bool largest) {
    return DispatchDataType(type, [&]<class T>(std::type_identity<T>) {
        return static_cast<std::int64_t>(select::WorstValue<T>(largest));
    });
}

}  // namespace kbest::sort
