// Dense on the host: one thread's share of the plan, from the prologue of its rows to their epilogue.
#include "matmul/dense/cpu/run.h"

#include <kbest/dtype_traits.h>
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

// Rows in the form that the tiles take.
struct PreparedRows {
    PreparedRows(const Weight& weight, const Plan& plan, std::int64_t rows, detail::ScratchLayout& layout)
        : inputs(layout.Take<std::byte>(rows > 0 ? (rows + SpareRows(weight)) * plan.inputPitch : 0)),
          scales(layout.Take<RowScale>(weight.matrix.type == X_INT8 ? rows : 0)) {}

    std::byte* inputs;
    RowScale* scales;
};

// T is float, or double for float64.
template <class T>
class Share {
public:
    // Takes the share's own scratch from `layout`. `common` has all rows, if the plan prepares them together.
    Share(const Batch& batch, const Plan& plan, const PreparedRows& common, detail::ScratchLayout& layout)
        : batch_(batch),
          problem_(batch.first),
          plan_(plan),
          prepared_(plan.preparesTogether ? common : PreparedRows(weight_, plan, plan.blockRows, layout)) {
        const bool hasGate = problem_.gate.weight.IsPresent();
        const std::int64_t sumCount = (plan.blockRows + SpareRows(weight_)) * plan.spanColumns;
        row_ = layout.Take<T>(weight_.isInPanels ? plan.paddedInputs : 0);
        room_ = layout.Take<std::byte>(RoomBytes(plan.method, weight_));
        sums_ = layout.Take<T>(sumCount);
        gateSums_ = hasGate ? layout.Take<T>(sumCount) : nullptr;
        biasRoom_ = layout.Take<T>(plan.spanColumns);
        gateBiasRoom_ = hasGate ? layout.Take<T>(plan.spanColumns) : nullptr;
        results_ = layout.Take<T>(plan.spanColumns);
    }

    void PrepareCommonRows(core::Worker worker) const {
        const std::int64_t rows = problem_.input.outer;
        for (std::int64_t row = worker.First(rows), end = worker.End(rows); row < end; ++row)
            Prepare(row, /*keepsNormalised=*/true);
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
            if (plan_.preparesTogether) {
                inputs_ = prepared_.inputs + firstRow_ * plan_.inputPitch;
                scales_ = prepared_.scales + (IsInt8() ? firstRow_ : 0);
            } else if (problem_.input.strides.along == 1) {
                for (std::int64_t row = 0; row < rowCount_; ++row)
                    Prepare(row, /*keepsNormalised=*/columns.rank == 0);
            } else {
                PrepareTransposed();
            }
            RunSpans(columns.First(plan_.spans), columns.End(plan_.spans));
        }
    }

private:
    // Those of a span.
    struct Columns {
        std::int64_t first;  // in their part
        std::int64_t count;
        std::int64_t place;  // in the output
        bool looksBeyond;
    };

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
    void RunSpans(std::int64_t firstSpan, std::int64_t endSpan) {
        const MatrixUnit unit(kernels_.mayUseMatrixUnit && MatrixUnit::Suits(weight_, rowCount_));
        std::int64_t spansBefore = 0;
        std::int64_t columnsBefore = 0;
        for (const Linear& part : problem_.parts) {
            const std::int64_t columns = ColumnsOf(problem_, part);
            const std::int64_t end = std::min(columns, (endSpan - spansBefore) * plan_.spanColumns);
            for (std::int64_t first = std::max<std::int64_t>(firstSpan - spansBefore, 0) * plan_.spanColumns;
                 first < end; first += plan_.spanColumns) {
                const bool looksBeyond =
                    plan_.columnShares == 1 || spansBefore + first / plan_.spanColumns + 1 < endSpan;
                RunSpan(
                    part,
                    {first, std::min(plan_.spanColumns, columns - first), columnsBefore + first, looksBeyond},
                    unit);
            }
            spansBefore += math::CeilDiv(columns, plan_.spanColumns);
            columnsBefore += columns;
        }
    }

    // Each tile of rows is finished while its sums are in the level 1 cache. Its stores then also leave for
    // memory while the next one is being multiplied.
    void RunSpan(const Linear& part, const Columns& columns, const MatrixUnit& unit) {
        if (gateSums_ != nullptr) {
            gateBias_ = BiasOf(problem_.gate, columns, gateBiasRoom_);
            Multiply(problem_.gate.weight, columns, unit, gateSums_,
                     [&](RowRange rows) { Dequantise(problem_.gate.weight, columns, rows, gateSums_); });
        }
        bias_ = BiasOf(part, columns, biasRoom_);
        if constexpr (kIsFloat) {
            if (ColumnsInPlace(columns) == plan_.spanColumns) {
                Epilogue epilogue = EpilogueInPlace(columns);
                if (IsInt8()) epilogue.integers = {&part.weight, columns.first, scales_};
                return Multiply(part.weight, columns, unit, sums_,
                                [&](RowRange rows) { kernels_.finish(epilogue, rows); });
            }
        }
        Multiply(part.weight, columns, unit, sums_, [&](RowRange rows) {
            Dequantise(part.weight, columns, rows, sums_);
            FinishInParts(rows, columns);
        });
    }

    void Dequantise(const Weight& weight, const Columns& columns, RowRange rows, T* sums) const {
        if (IsInt8())
            kernels_.dequantise({&weight, columns.first, scales_}, rows, reinterpret_cast<std::byte*>(sums));
    }

    template <class OnSums>
    void Multiply(const Weight& weight, const Columns& columns, const MatrixUnit& unit, T* sums,
                  const OnSums& onSums) const {
        const TileRows all{inputs_, plan_.inputPitch, reinterpret_cast<std::byte*>(sums),
                           plan_.spanColumns * std::int64_t{sizeof(T)}, true};
        if (IsInt8()) {
            Prefetch(weight.outputScales, columns.first * kWordBytes, kStripBytes);
            Prefetch(weight.outputSums, columns.first * kWordBytes, kStripBytes);
        }
        FindSums(plan_.method, {kernels_, unit, weight, problem_.shortlist, columns.first, columns.count,
                                columns.looksBeyond, rowCount_, all, room_, std::cref(onSums)});
    }

    // Whole lines of a span's bias, which are put in `room` unless they can be read where they lie. The
    // epilogue of floats takes null for zeros.
    const T* BiasOf(const Linear& linear, const Columns& columns, T* room) const {
        const auto [first, count, place, looksBeyond] = columns;
        const core::Row& bias = linear.bias;
        const bool hasBias = bias.data != nullptr;
        if (!problem_.shortlist.IsPresent()) {
            if (!hasBias && kIsFloat) return nullptr;
            if (hasBias && bias.type == DataTypeOf<T>() && bias.stride == 1 && count % kPanelColumns == 0) {
                Prefetch(bias.Bytes(first), 0, count * sizeof(T));
                return bias.Address<T>(first);
            }
        }
        std::fill_n(room, math::RoundUp(count, kPanelColumns), T{0});
        if (!problem_.shortlist.IsPresent()) {
            if (hasBias) ReadRun(bias, first, count, room);
            return room;
        }
        for (std::int64_t i = 0; i < count; ++i) {
            const std::int64_t output = OutputAt(problem_.shortlist, linear.weight, first + i);
            if (output < 0) room[i] = NAN;
            if (output >= 0 && hasBias) ReadRun(bias, output, 1, room + i);
        }
        return room;
    }

    // Whole lines of float32 are written where they lie.
    [[nodiscard]] std::int64_t ColumnsInPlace(const Columns& columns) const {
        const core::Table& residual = problem_.residual;
        const bool isFloat32 = problem_.output.type == X_FLOAT && problem_.output.strides.along == 1 &&
                               (!residual.IsPresent() || residual.type == X_FLOAT);
        return isFloat32 ? columns.count / kPanelColumns * kPanelColumns : 0;
    }

    void FinishInParts(RowRange rows, const Columns& columns) const {
        if constexpr (kIsFloat) {
            const std::int64_t whole = ColumnsInPlace(columns);
            if (whole > 0) kernels_.finish(EpilogueInPlace(columns), rows);
            for (std::int64_t row = rows.first; row < rows.End() && whole < columns.count; ++row)
                FinishByCopy(row, columns.place, whole, columns.count);
        } else {
            for (std::int64_t row = rows.first; row < rows.End(); ++row)
                FinishDoubles(row, columns.place, columns.count);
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
        return {.columns = end - begin,
                .sums = sums_ + place,
                .gateSums = gateSums_ != nullptr ? gateSums_ + place : nullptr,
                .sumStride = plan_.spanColumns,
                .bias = bias_ != nullptr ? bias_ + begin : nullptr,
                .gateBias = gateBias_ != nullptr ? gateBias_ + begin : nullptr,
                .scale = static_cast<float>(batch_.scale),
                .activation = problem_.activation,
                .residual = problem_.residual.IsPresent() ? results_ : nullptr,
                .residualStride = problem_.residual.strides.outer,
                .residualScale = static_cast<float>(batch_.residualScale),
                .output = results_,
                .outputStride = problem_.output.strides.outer};
    }

    // For all rows of the block.
    [[nodiscard]] Epilogue EpilogueInPlace(const Columns& columns) const {
        Epilogue epilogue = EpilogueOf(0, 0, ColumnsInPlace(columns));
        epilogue.output = problem_.output(firstRow_).template Address<float>(columns.place);
        if (epilogue.residual != nullptr)
            epilogue.residual = problem_.residual(firstRow_).template Address<float>(columns.place);
        return epilogue;
    }

    void FinishByCopy(std::int64_t row, std::int64_t first, std::int64_t begin, std::int64_t end) const {
        const std::int64_t count = end - begin;
        if (problem_.residual.IsPresent()) {
            std::fill(results_ + count, results_ + math::RoundUp(count, kPanelColumns), 0.0F);
            ReadRun(problem_.residual(firstRow_ + row), first + begin, count, results_);
        }
        kernels_.finish(EpilogueOf(row, begin, end), {0, 1});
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

    PreparedRows prepared_;
    std::byte* inputs_ = prepared_.inputs;  // the block's own
    RowScale* scales_ = prepared_.scales;
    const T* bias_ = nullptr;  // of the span
    const T* gateBias_ = nullptr;

    T* row_;  // one row, before it is narrowed or quantised
    std::byte* room_;
    T* sums_;
    T* gateSums_;
    T* biasRoom_;
    T* gateBiasRoom_;
    T* results_;  // of one row
};

template <class T>
void RunShares(core::Stages& stages, const Batch& batch) {
    const Plan plan(batch.first, batch.problems.count, core::CpuThreads());
    const auto takeCommonRows = [&](detail::ScratchLayout& layout) {
        return PreparedRows(batch.first.parts[0].weight, plan,
                            plan.preparesTogether ? batch.first.input.outer : 0, layout);
    };
    detail::ScratchLayout ofAll;
    detail::ScratchLayout ofEach;
    [[maybe_unused]] const Share<T> model(batch, plan, takeCommonRows(ofAll), ofEach);
    auto* const scratch =
        static_cast<std::byte*>(stages.Borrow(ofAll.Bytes() + plan.threads * ofEach.Bytes()));
    if (!stages.IsRunning()) return;

    detail::ScratchLayout commonLayout(scratch);
    const PreparedRows common = takeCommonRows(commonLayout);
    const auto shareOf = [&](core::Worker worker) {
        detail::ScratchLayout layout(scratch + ofAll.Bytes() + worker.rank * ofEach.Bytes());
        return Share<T>(batch, plan, common, layout);
    };
    if (plan.preparesTogether)
        core::InParallel(plan.threads,
                         [&](core::Worker worker) { shareOf(worker).PrepareCommonRows(worker); });
    const std::int64_t shares = batch.problems.count * plan.Shares();
    core::InParallel(plan.threads, [&](core::Worker worker) {
        Share<T> share = shareOf(worker);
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
