// The frame in which every operator runs: its trace range, its device, its scratch and its bad data.
//
// An operator's work is a function of a Stages. It is called once to plan and add up the scratch, and again
// for each run. So every error comes before the first write, and the size cannot disagree with the use.
#pragma once

#include <kbest/device_limits.h>
#include <kbest/scratch_layout.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>

#include "core/table.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to this

namespace kbest {
struct XTensor;
}

namespace kbest::core {

class Arguments;
class PreparedCall;
struct FaultSink;

class Stages {
public:
    // Refers to anything that can be called as work(stages), and does not keep it alive.
    class Work {
    public:
        template <class Function>
        Work(const Function& work)  // NOLINT(google-explicit-constructor): callers pass lambdas.
            : work_(&work), call_([](const void* erased, Stages& stages) {
                  (*static_cast<const Function*>(erased))(stages);
              }) {}

        void operator()(Stages& stages) const { call_(work_, stages); }

    private:
        const void* work_;
        void (*call_)(const void*, Stages&);
    };

    // Prepares a call and runs it once: see PreparedCall.
    static void Run(const Arguments& arguments, Work work);

    [[nodiscard]] const Arguments& GetArguments() const { return arguments_; }
    // Null on the CPU.
    [[nodiscard]] const DeviceLimits* Gpu() const { return gpu_; }
    // False while measuring. A stage then takes its scratch, and does nothing else.
    [[nodiscard]] bool IsRunning() const { return isRunning_; }
    [[nodiscard]] CUstream_st* GpuStream() const { return stream_; }
    // Where the call's bad data goes. While measuring, it leads nowhere.
    const FaultSink& Faults();

    // Returns make(), which is called only while measuring. Every run gets that same plan.
    template <class Make, class Plan = std::invoke_result_t<Make>>
    const Plan& PlanOnce(const Make& make) {
        static_assert(std::is_trivially_destructible_v<Plan> && alignof(Plan) <= alignof(std::max_align_t));
        void* const room = RoomForPlan(sizeof(Plan));
        return isRunning_ ? *std::launder(static_cast<const Plan*>(room)) : *new (room) Plan(make());
    }

    // Arrays in scratch, which last until the operation or the enclosing Briefly ends.
    template <class T>
    T* NewArray(std::int64_t count) {
        T* const array = arrays_.Take<T>(count);
        Borrow(0);
        return array;
    }
    // Dense rows, as many as `like` has.
    Table NewTable(const Table& like, std::int64_t length, TENSOR_DATA_TYPE type);
    // Scratch that the next stage may use again.
    void* Borrow(std::size_t bytes);

    // A dense tensor in scratch, for a stage that cannot use `original` where it lies. It gets the original's
    // values if it `isRead`. It is row-major, unless `strides` give its axes another order.
    XTensor DenseCopy(const XTensor& original, bool isRead = true,
                      std::span<const std::int64_t> strides = {});
    // Hands what was written to such a copy back to its original.
    void CopyBack(const XTensor& copy, XTensor& original) const;

    // Calls stage(), whose arrays later stages may use again.
    template <class Stage>
    void Briefly(const Stage& stage) {
        const detail::ScratchLayout before = arrays_;
        stage();
        arrays_ = before;
    }

    // Calls onCpu() or onGpu(), whichever suits the device. A build without CUDA leaves out the second.
    template <class OnCpu, class OnGpu>
    void OnDevice(const OnCpu& onCpu, [[maybe_unused]] const OnGpu& onGpu) const {
        if (gpu_ == nullptr) return onCpu();
        if constexpr (KBEST_WITH_CUDA) onGpu();
    }
    // The same, but only while running.
    template <class OnCpu, class OnGpu>
    void Do(const OnCpu& onCpu, const OnGpu& onGpu) const {
        if (isRunning_) OnDevice(onCpu, onGpu);
    }

private:
    friend PreparedCall;
    struct Memory;

    Stages(const Arguments& arguments, Memory& memory);
    // New memory while measuring, and the same again while running.
    void* RoomForPlan(std::size_t bytes);

    const Arguments& arguments_;
    Memory& memory_;
    const DeviceLimits* gpu_;
    CUstream_st* stream_ = nullptr;
    detail::ScratchLayout arrays_;
    std::size_t peakBytes_ = 0;
    bool isRunning_ = false;
};

}  // namespace kbest::core
