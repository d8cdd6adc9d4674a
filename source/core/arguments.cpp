#include "core/arguments.h"

#include <kbest/scratch_layout.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <array>

namespace kbest::core {
namespace {

void CheckApart(const char* op, Named output, Named other) {
    if (Overlaps(*output.tensor, *other.tensor))
        Fail(op, output.name, " overlaps ", other.name, " in memory");
}

// The sizes other than 1, and then ones.
std::array<std::int64_t, kMaxOrder> SizesBut1(const Shape& shape) {
    std::array<std::int64_t, kMaxOrder> sizes{};
    std::fill(std::ranges::remove_copy(shape.Sizes(), sizes.begin(), 1).out, sizes.end(), 1);
    return sizes;
}

}  // namespace

Arguments::Arguments(const char* op, Named first, const Context& context, Types types)
    : op_(op), context_(&context) {
    entries_.reserve(kUsualEntries);
    Read(first, types);
    MoveTo(context);
}

void Arguments::Read(Named tensor, Types types) { Add({tensor, false}, types); }

void Arguments::Write(Named tensor, Types types, const XTensor* twin) { Add({tensor, true, twin}, types); }

void Arguments::Add(Entry entry, Types types, const Shape* shape) {
    const auto [tensor, name] = entry.named;
    if (tensor == nullptr) Fail(name, " is a null pointer");
    CheckMemory(entry);
    if (!entries_.empty()) CheckSameDevice(op_, name, tensor->devID, First().name, DevID());
    CheckType(op_, name, tensor->dataType, types);
    if (shape != nullptr) CheckShape(op_, entry.named, *shape);
    CheckOverlap(entries_.emplace_back(entry));
}

void Arguments::CheckMemory(const Entry& entry) const {
    const auto [tensor, name] = entry.named;
    const bool isOnlyShape = context_->dryRun != nullptr && tensor->order >= 0 && tensor->data == nullptr;
    if (!isOnlyShape) entry.isWritten ? tensor->CheckWritable(op_, name) : tensor->CheckReadable(op_, name);
}

void Arguments::CheckOverlap(Entry& entry) const {
    const XTensor& tensor = *entry.named.tensor;
    const XTensor* twin = entry.twin;
    entry.extent = detail::ExtentOf(tensor);
    const bool isTwin = twin != nullptr && twin->dataType == tensor.dataType && IsSameView(tensor, *twin);
    for (const Entry& other : std::span(entries_.data(), &entry)) {
        if (!entry.extent.Meets(other.extent)) continue;
        if (isTwin && other.named.tensor == twin && !other.isWritten) continue;
        if (entry.isWritten) {
            CheckApart(op_, entry.named, other.named);
        } else if (other.isWritten) {
            CheckApart(op_, other.named, entry.named);
        }
    }
}

void Arguments::MoveTo(const Context& context) {
    context_ = &context;
    CheckContext(op_, context, First().name, DevID());
}

void Arguments::CheckAddresses() {
    for (Entry& entry : entries_) {
        CheckMemory(entry);
        CheckOverlap(entry);
    }
    if (statusTensor_ != nullptr) status_.data = DataOf(*statusTensor_);
}

void Arguments::Make(Target target, const Shape& shape, TENSOR_DATA_TYPE type) const {
    if (!target.isNew) return;
    *target.tensor = context_->dryRun != nullptr ? ShapeOnly(shape, type, DevID())
                                                 : MakeTensor(shape, type, DevID(), *context_, op_);
}

void Arguments::Output(Target target, const char* name, const Shape& shape, TENSOR_DATA_TYPE type) {
    Make(target, shape, type);
    Add({{target.tensor, name}, true}, {&type, 1}, &shape);
}

void Arguments::OutputLikeFirst(Target target, const char* name, const Shape& shape, const XTensor* twin) {
    Make(target, shape, First().tensor->dataType);
    Add({{target.tensor, name}, true, twin}, {}, &shape);
    CheckSameType(op_, {target.tensor, name}, First());
}

void Arguments::IndexOutput(Target target, const char* name, const Shape& shape, TENSOR_DATA_TYPE option,
                            TENSOR_DATA_TYPE byDefault) {
    CheckType(op_, "indexType", option, kIndexTypes);
    Make(target, shape, option);
    Add({{target.tensor, name}, true}, kIndexTypes, &shape);
    if (option != byDefault) CheckTypeOption(op_, "indexType", option, {target.tensor, name});
}

void Arguments::FloatOutput(Target target, const Shape& shape, std::optional<TENSOR_DATA_TYPE> outputType,
                            const XTensor* twin) {
    if (outputType) CheckType(op_, "outputType", *outputType, kFloatTypes);
    Make(target, shape, outputType.value_or(First().tensor->dataType));
    Add({{target.tensor, kOutputName}, true, twin}, kFloatTypes, &shape);
    if (outputType) CheckTypeOption(op_, "outputType", *outputType, {target.tensor, kOutputName});
}

void Arguments::WriteStatus(const XTensor* status, const Shape& rows) {
    if (status == nullptr) return;
    const Named named{status, kStatusName};
    Write(named, kIndexTypes);
    if (SizesBut1(status->GetShape()) != SizesBut1(rows)) CheckShape(op_, named, rows);
    const std::optional<std::int64_t> stride = EvenStride(*status);
    if (!stride) {
        Fail(kStatusName, " of shape ", status->ShapeString(),
             " has gaps between its rows, but its entries must be evenly spaced in memory");
    }
    statusTensor_ = status;
    status_ = {DataOf(*status), status->dataType, status->unitNum, 1, 1, {.outer = *stride}};
}

void Arguments::CheckScratchIsApart(std::size_t bytes) const {
    if (context_->scratch == nullptr || bytes == 0) return;
    const XTensor written =
        WrapTensor(context_->scratch, {static_cast<std::int64_t>(bytes)}, X_INT8, DevID());
    for (const Entry& entry : entries_) CheckApart(op_, {&written, "the context's scratch"}, entry.named);
}

void* DataOf(const XTensor& tensor) {
    return tensor.data != nullptr ? tensor.data : detail::ScratchLayout().Next();
}

std::optional<std::int64_t> EvenStride(const XTensor& tensor, int first, int end) {
    if (tensor.unitNum <= 1) return 1;
    std::optional<std::int64_t> stride;
    std::int64_t count = 1;
    for (int axis = std::min(end, tensor.order) - 1; axis >= first; count *= tensor.dimSize[axis--]) {
        if (tensor.dimSize[axis] == 1) continue;
        if (!stride) stride = tensor.strides[axis];
        if (tensor.strides[axis] != *stride * count) return std::nullopt;
    }
    return stride.value_or(1);
}

Table TableOf(const XTensor& tensor, int rowAxes) {
    if (tensor.unitNum == 0) return {};
    const bool hasItems = tensor.order > rowAxes;
    Table table{DataOf(tensor), tensor.dataType, rowAxes > 0 ? tensor.dimSize[0] : 1,
                rowAxes > 1 ? tensor.dimSize[1] : 1, hasItems ? tensor.dimSize[rowAxes] : 1};
    // The stride of an axis of size 1 means nothing. With 0 in its place, that axis stands for all rows.
    if (table.outer > 1) table.strides.outer = tensor.strides[0];
    if (table.inner > 1) table.strides.inner = tensor.strides[1];
    if (hasItems) table.strides.along = table.length > 1 ? tensor.strides[rowAxes] : 1;
    return table;
}

XTensor TensorOf(const Table& table, int devID) {
    return WrapStrided(table.data, {table.outer, table.inner, table.length},
                       {table.strides.outer, table.strides.inner, table.strides.along}, table.type, devID);
}

}  // namespace kbest::core
