// Dense on the host: one thread's share of the plan, from the prologue of its rows to their epilogue.
#include "matmul/dense/cpu/run.h"

#include <kbest/scratch_layout.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/threads.h"
#include "matmul/dense/cpu/sums.h"

namespace kbest::dense {
namespace cpu {
namespace {

// T is float, or double for float64.
template <class T>
class Share {
public:
    // Takes the share's own scratch from `layout`.
    Share(const Batch& batch, const Plan& plan, detail::ScratchLayout& layout)
        : batch_(batch), problem_(batch.first), plan_(plan) {
        const bool hasGate = problem_.gate.weight.IsPresent();
        const std::int64_t sumCount = plan.blockRows * plan.spanColumns;
        row_ = layout.Take<T>(weight_.isInPanels ? plan.paddedInputs : 0);
        inputs_ = layout.Take<std::byte>(plan.blockRows * plan.inputPitch);
        scales_ = layout.Take<RowScale>(IsInt8() ? plan.blockRows : 0);
        room_ = layout.Take<std::byte>(RoomBytes(plan.method, weight_));
        sums_ = layout.Take<T>(sumCount);
        gateSums_ = hasGate ? layout.Take<T>(sumCount) : nullptr;
        bias_ = layout.Take<T>(plan.spanColumns);
        gateBias_ = hasGate ? layout.Take<T>(plan.spanColumns) : nullptr;
        results_ = layout.Take<T>(plan.spanColumns);
    }

    // Shares are numbered through all the problems of the batch.
    void Run(std::int64_t number) {
        if (batch_.problems.count > 1) MoveTo(number / plan_.Shares());
        number %= plan_.Shares();
        const core::Worker rows{static_cast<int>(number / plan_.columnShares),
                                static_cast<int>(plan_.rowShares)};
        const core::Worker columns{static_cast<int>(number % plan_.columnShares),
                                   static_cast<int>(plan_.columnShares)};
        const std::int64_t end = rows.End(problem_.input.outer);
        for (firstRow_ = rows.First(problem_.input.outer); firstRow_ < end; firstRow_ += plan_.blockRows) {
            rowCount_ = std::min(plan_.blockRows, end - firstRow_);
            if (problem_.input.strides.along == 1) {
                for (std::int64_t row = 0; row < rowCount_; ++row)
                    Prepare(row, /*keepsNormalised=*/columns.rank == 0);
            } else {
                PrepareTransposed();
            }
            RunSpans(columns.First(plan_.spans), columns.End(plan_.spans));
        }
    }

private:
    static constexpr bool kIsFloat = std::is_same_v<T, float>;

    [[nodiscard]] bool IsInt8() const { return weight_.matrix.type == X_INT8; }

    void MoveTo(std::int64_t number) {
        const detail::Steps at = batch_.problems.Locate(number);
        const Problem& first = batch_.first;
        const auto moved = [](const core::Table& table, std::int64_t items) {
            return core::Row{table.data, items, 1, table.type}.Bytes(0);
        };
        problem_.input.data = moved(first.input, at.first);
        problem_.parts[0].weight.matrix.data = moved(first.parts[0].weight.matrix, at.second);
        problem_.output.data = moved(first.output, at.output);
        if (first.residual.IsPresent()) problem_.residual.data = problem_.output.data;
    }

    void PrepareTransposed() const {
        const std::int64_t stride = plan_.inputPitch / sizeof(T);
        T* const values = reinterpret_cast<T*>(inputs_);
        ReadTransposed(Transposed(RowsOf(problem_.input, firstRow_, rowCount_)), values, stride);
        for (T* row = values; row < values + rowCount_ * stride; row += stride)
            std::fill(row + weight_.Inputs(), row + plan_.paddedInputs, T{0});
    }

    // The prologue: normalises a row, and brings it into the form that the tile takes.
    void Prepare(std::int64_t row, bool keepsNormalised) const {
        const std::int64_t width = weight_.Inputs();
        const core::Row input = problem_.input(firstRow_ + row);
        const bool isNarrowed =
            weight_.isInPanels && weight_.matrix.type == X_BFLOAT16 && kernels_.takesBFloat16Inputs;
        std::byte* const prepared = inputs_ + row * plan_.inputPitch;
        T* const values = IsInt8() || isNarrowed ? row_ : reinterpret_cast<T*>(prepared);
        std::fill(values + width, values + plan_.paddedInputs, T{0});
        if (!problem_.norm) ReadRun(input, 0, width, values);
        if constexpr (kIsFloat) {
            if (problem_.norm) norm::NormaliseRow(*problem_.norm, input.Address<float>(), width, values);
            if (problem_.normalised.IsPresent() && keepsNormalised)
                std::copy_n(values, width, problem_.normalised(firstRow_ + row).template Address<float>());
            if (isNarrowed) core::NarrowRun(X_BFLOAT16, values, plan_.paddedInputs, prepared, 1);
            if (IsInt8()) {
                kernels_.quantise(weight_, values, plan_.paddedInputs,
                                  reinterpret_cast<std::uint8_t*>(prepared), scales_[row]);
            }
        }
    }

    // Spans are numbered through all the parts, and none lies in two.
    void RunSpans(std::int64_t firstSpan, std::int64_t endSpan) const {
        std::int64_t spansBefore = 0;
        std::int64_t columnsBefore = 0;
        for (const Linear& part : problem_.parts) {
            const std::int64_t columns = ColumnsOf(problem_, part);
            const std::int64_t end = std::min(columns, (endSpan - spansBefore) * plan_.spanColumns);
            for (std::int64_t first = std::max<std::int64_t>(firstSpan - spansBefore, 0) * plan_.spanColumns;
                 first < end; first += plan_.spanColumns) {
                const std::int64_t count = std::min(plan_.spanColumns, columns - first);
                Multiply(part, first, count, sums_, bias_);
                if (gateSums_ != nullptr) Multiply(problem_.gate, first, count, gateSums_, gateBias_);
                Finish(columnsBefore + first, count);
            }
            spansBefore += math::CeilDiv(columns, plan_.spanColumns);
            columnsBefore += columns;
        }
    }

    // Finds a span's sums, and its bias.
    void Multiply(const Linear& linear, std::int64_t first, std::int64_t count, T* sums, T* bias) const {
        const TileRows rows{inputs_, plan_.inputPitch, reinterpret_cast<std::byte*>(sums),
                            plan_.spanColumns * std::int64_t{sizeof(T)}, true};
        FindSums(plan_.method,
                 {kernels_, linear.weight, problem_.shortlist, first, count, rowCount_, rows, room_});
        if (IsInt8()) kernels_.dequantise(linear.weight, first, scales_, rowCount_, rows.sums);

        const bool hasBias = linear.bias.data != nullptr;
        std::fill_n(bias, math::RoundUp(count, kPanelColumns), T{0});
        if (!problem_.shortlist.IsPresent()) {
            if (hasBias) ReadRun(linear.bias, first, count, bias);
            return;
        }
        for (std::int64_t i = 0; i < count; ++i) {
            const std::int64_t output = OutputAt(problem_.shortlist, linear.weight, first + i);
            if (output < 0) bias[i] = NAN;
            if (output >= 0 && hasBias) ReadRun(linear.bias, output, 1, bias + i);
        }
    }

    void Finish(std::int64_t first, std::int64_t count) const {
        if constexpr (kIsFloat) {
            // Whole lines of float32 are written where they lie.
            const core::Table& residual = problem_.residual;
            const bool isFloat32 = problem_.output.type == X_FLOAT && problem_.output.strides.along == 1 &&
                                   (!residual.IsPresent() || residual.type == X_FLOAT);
            const std::int64_t whole = isFloat32 ? count / kPanelColumns * kPanelColumns : 0;
            if (whole > 0) FinishInPlace(first, whole);
            for (std::int64_t row = 0; row < rowCount_ && whole < count; ++row)
                FinishByCopy(row, first, whole, count);
        } else {
            for (std::int64_t row = 0; row < rowCount_; ++row) FinishDoubles(row, first, count);
        }
    }

    // A residual is the output itself here.
    void FinishDoubles(std::int64_t row, std::int64_t first, std::int64_t count) const {
        const core::Row output = problem_.output(firstRow_ + row);
        const double* const sums = sums_ + row * plan_.spanColumns;
        const double scale = batch_.scale;
        const double residualScale = batch_.residualScale;
        const bool hasResidual = problem_.residual.IsPresent();
        for (std::int64_t i = 0; i < count; ++i) {
            auto& result = output.At<double>(first + i);
            result = scale * sums[i] + bias_[i] + (hasResidual ? residualScale * result : 0);
        }
    }

    // For one row's columns [begin, end) of the span, from and to `results_`.
    [[nodiscard]] Epilogue EpilogueOf(std::int64_t row, std::int64_t begin, std::int64_t end) const {
        const std::int64_t place = row * plan_.spanColumns + begin;
        return {.rows = 1,
                .columns = end - begin,
                .sums = sums_ + place,
                .gateSums = gateSums_ != nullptr ? gateSums_ + place : nullptr,
                .sumStride = plan_.spanColumns,
                .bias = bias_ + begin,
                .gateBias = gateBias_ != nullptr ? gateBias_ + begin : nullptr,
                .scale = static_cast<float>(batch_.scale),
                .activation = problem_.activation,
                .residual = problem_.residual.IsPresent() ? results_ : nullptr,
                .residualStride = problem_.residual.strides.outer,
                .residualScale = static_cast<float>(batch_.residualScale),
                .output = results_,
                .outputStride = problem_.output.strides.outer};
    }

    void FinishInPlace(std::int64_t first, std::int64_t count) const {
        Epilogue epilogue = EpilogueOf(0, 0, count);
        epilogue.rows = rowCount_;
        epilogue.output = problem_.output(firstRow_).template Address<float>(first);
        if (epilogue.residual != nullptr)
            epilogue.residual = problem_.residual(firstRow_).template Address<float>(first);
        kernels_.finish(epilogue);
    }

    void FinishByCopy(std::int64_t row, std::int64_t first, std::int64_t begin, std::int64_t end) const {
        const std::int64_t count = end - begin;
        if (problem_.residual.IsPresent()) {
            std::fill(results_ + count, results_ + math::RoundUp(count, kPanelColumns), 0.0F);
            ReadRun(problem_.residual(firstRow_ + row), first + begin, count, results_);
        }
        kernels_.finish(EpilogueOf(row, begin, end));
        const core::Row output = problem_.output(firstRow_ + row);
        if (output.type == X_FLOAT) {
            for (std::int64_t i = 0; i < count; ++i) output.At<float>(first + begin + i) = results_[i];
        } else {
            core::NarrowRun(output.type, results_, count, output.Bytes(first + begin), output.stride);
        }
    }

    const Batch& batch_;
    Problem problem_;
    const Plan& plan_;
    const Weight& weight_ = problem_.parts[0].weight;
    const Kernels& kernels_ = ChooseKernels();
    std::int64_t firstRow_ = 0;  // of the block
    std::int64_t rowCount_ = 0;

    T* row_;             // one row, before it is narrowed or quantised
    std::byte* inputs_;  // the block's prepared rows
    RowScale* scales_;
    std::byte* room_;
    T* sums_;
    T* gateSums_;
    T* bias_;
    T* gateBias_;
    T* results_;  // of one row
};

template <class T>
void RunShares(core::Stages& stages, const Batch& batch) {
    const Plan plan(batch.first, batch.problems.count, core::CpuThreads());
    detail::ScratchLayout measured;
    [[maybe_unused]] const Share<T> model(batch, plan, measured);
    auto* const scratch = static_cast<std::byte*>(stages.Borrow(plan.threads * measured.Bytes()));
    if (!stages.IsRunning()) return;
    const std::int64_t shares = batch.problems.count * plan.Shares();
    core::InParallel(plan.threads, [&](core::Worker worker) {
        detail::ScratchLayout layout(scratch + worker.rank * measured.Bytes());
        Share<T> share(batch, plan, layout);
        for (std::int64_t number = worker.First(shares), end = worker.End(shares); number < end; ++number)
            share.Run(number);
    });
}

}  // namespace

void RunBatch(core::Stages& stages, const Batch& batch) {
    if (batch.first.output.type == X_DOUBLE) return RunShares<double>(stages, batch);
    RunShares<float>(stages, batch);
}

}  // namespace cpu

void RunCpu(core::Stages& stages, const Problem& problem) {
    cpu::RunBatch(stages, {problem, {}, problem.scale});
}

}  // namespace kbest::dense
