#include "matmul/dense/weight.h"

#include <kbest/dtype_traits.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include "core/arguments.h"
#include "core/for_each.h"
#include "matmul/dense/convert.h"
#include "matmul/dense/cpu/panels.h"

namespace kbest::dense {
namespace {

void CheckMatrices(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type, int devID, const char* op) {
    core::CheckType(op, devID < 0 ? "the packed type on the CPU" : "the packed type on a GPU", type,
                    devID < 0 ? core::Types(kCpuPackedTypes) : core::kFloatTypes);
    for (const XTensor& matrix : matrices) {
        matrix.CheckReadable(op, "the weight");
        core::CheckType(op, "the weight", matrix.dataType, core::kRealTypes);
        if (matrix.order != 2 || matrix.unitNum == 0) {
            core::Fail(op, "the weight has shape ", matrix.ShapeString(),
                       " but must be [outputs, inputs], with at least 1 of each");
        }
        if (matrix.dimSize[1] != matrices[0].dimSize[1]) {
            core::Fail(op, "weights of shapes ", matrices[0].ShapeString(), " and ", matrix.ShapeString(),
                       " cannot meet the same input");
        }
        if (type == X_INT8 && matrix.dimSize[1] > cpu::kMostInt8Inputs) {
            core::Fail(op, "the weight has ", matrix.dimSize[1], " inputs but the limit for int8 is ",
                       cpu::kMostInt8Inputs);
        }
    }
}

void ConvertOnGpu(const XTensor& matrix, XTensor& rows, const Context& context, const char* op) {
    if (matrix.dataType == rows.dataType) return CopyValues(matrix, rows, context);
    XTensor source = View(matrix);
    if (matrix.devID != rows.devID) {
        source = MakeTensor(matrix.GetShape(), matrix.dataType, rows.devID, context, op);
        CopyValues(matrix, source, context);
    }
    const core::Arguments call(op, {&source, "the weight"}, context);
    const Convert convert{core::TableOf(source, 1), core::TableOf(rows, 1)};
    core::Stages::Run(call, [&](core::Stages& stages) { core::ForEach(stages, convert.to, convert); });
}

Packed PackOnGpu(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type, int devID, const Context& context,
                 const char* op) {
    std::int64_t outputs = 0;
    for (const XTensor& matrix : matrices) outputs += matrix.dimSize[0];
    const std::int64_t inputs = matrices[0].dimSize[1];
    Packed packed{MakeTensor({outputs, inputs}, type, devID, context, op), {}};
    std::int64_t first = 0;
    for (const XTensor& matrix : matrices) {
        XTensor rows = SliceView(packed.storage, 0, first, first + matrix.dimSize[0]);
        ConvertOnGpu(matrix, rows, context, op);
        packed.weights.push_back({.matrix = Borrow(rows).matrix, .isConstant = true});
        first += matrix.dimSize[0];
    }
    packed.storage.GetContext().stream.Synchronize();
    return packed;
}

}  // namespace

Weight Borrow(const XTensor& weight) {
    Weight borrowed{.matrix = core::TableOf(weight, 1)};
    // A kernel may then take a weight with one output for a matrix like any other.
    if (borrowed.Outputs() == 1) borrowed.matrix.strides.outer = borrowed.Inputs();
    return borrowed;
}

Packed Pack(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type, int devID, const Context& context,
            const char* op, std::byte* room) {
    CheckMatrices(matrices, type, devID, op);
    const Context streamAndPool{.stream = context.stream, .mem = context.mem};
    if (devID >= 0) return PackOnGpu(matrices, type, devID, streamAndPool, op);

    std::vector<XTensor> copies;
    std::vector<core::Table> tables;
    for (const XTensor& matrix : matrices)
        tables.push_back(
            core::TableOf(matrix.devID < 0 ? matrix : copies.emplace_back(CopyToDevice(matrix, -1)), 1));
    return cpu::PackPanels(tables, type, streamAndPool, op, room);
}

std::int64_t PackedHostBytes(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type) {
    std::vector<core::Table> tables;
    for (const XTensor& matrix : matrices) tables.push_back(core::TableOf(matrix, 1));
    return cpu::PanelBytes(tables, type);
}

void ReadRow(const Weight& weight, std::int64_t output, float* row) {
    if (weight.isInPanels) return cpu::UnpackRow(weight, output, row);
    cpu::ReadRun(weight.matrix(output), 0, weight.Inputs(), row);
}

}  // namespace kbest::dense
