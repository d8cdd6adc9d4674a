// The tensors of one call of any operator, checked against each other as they are added.
#pragma once

#include <kbest/context.h>
#include <kbest/tensor_overlap.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <memory_resource>
#include <optional>
#include <vector>

#include "core/check.h"
#include "core/table.h"

namespace kbest::core {

inline constexpr const char* kOutputName = "the output";
inline constexpr const char* kStatusName = "the status output";

// An output: the caller's own tensor, or an empty one that the call is to fill with a new tensor.
struct Target {
    // NOLINTNEXTLINE(google-explicit-constructor): most outputs are the caller's own.
    Target(XTensor* output, bool makesIt = false) : tensor(output), isNew(makesIt) {}

    XTensor* tensor;
    bool isNew;
};

inline Target New(XTensor& output) { return {&output, true}; }
inline Target NewIfEmpty(XTensor* output) { return {output, output != nullptr && output->order < 0}; }
// For a dry run, which writes nothing.
inline Target Unwritten(const XTensor* output) { return const_cast<XTensor*>(output); }

// It keeps pointers to the tensors, their names and the context. A check that fails throws InvalidArgument in
// the operator's name. Null is an error, so leave an optional tensor out instead.
class Arguments {
public:
    // The first tensor is an input, and decides the device.
    Arguments(const char* op, Named first, const Context& context, Types types = {});

    // Each checks a tensor's memory, device and type, and that no output overlaps another tensor of the call.
    // An output may be the very same view as its `twin`.
    void Read(Named tensor, Types types = {});
    void Write(Named tensor, Types types = {}, const XTensor* twin = nullptr);

    // Gives a new target contiguous memory from the context's pool. In a dry run it gets only its shape.
    void Make(Target target, const Shape& shape, TENSOR_DATA_TYPE type) const;

    // Make, Write and a check of the shape: for an output of this type, of the first tensor's, and of an
    // index type that `option` names unless it is at its default.
    void Output(Target target, const char* name, const Shape& shape, TENSOR_DATA_TYPE type);
    void OutputLikeFirst(Target target, const char* name, const Shape& shape, const XTensor* twin = nullptr);
    void IndexOutput(Target target, const char* name, const Shape& shape, TENSOR_DATA_TYPE option,
                     TENSOR_DATA_TYPE byDefault = X_INT);
    // The same for "the output" of float32, float16 or bfloat16. A new one has the type that the option
    // `outputType` names, or else the first tensor's.
    void FloatOutput(Target target, const Shape& shape, std::optional<TENSOR_DATA_TYPE> outputType,
                     const XTensor* twin = nullptr);

    // Null is no status. Otherwise it is int32 or int64, of shape `rows` but for axes of size 1, and evenly
    // spaced in memory.
    void WriteStatus(const XTensor* status, const Shape& rows);

    // For another run of a prepared call. The first replaces the context. The second repeats the checks that
    // depend on the tensors' addresses, which may have changed.
    void MoveTo(const Context& context);
    void CheckAddresses();

    // That the first `bytes` of the context's own scratch, if it has any, hold no part of a tensor.
    void CheckScratchIsApart(std::size_t bytes) const;

    template <class... Parts>
    [[noreturn]] void Fail(const Parts&... parts) const {
        core::Fail(op_, parts...);
    }

    [[nodiscard]] const char* Op() const { return op_; }
    [[nodiscard]] const Context& GetContext() const { return *context_; }
    [[nodiscard]] Named First() const { return entries_.front().named; }
    [[nodiscard]] int DevID() const { return First().tensor->devID; }
    // With one entry in each row. It is absent if the call has no status.
    [[nodiscard]] const Table& Status() const { return status_; }

private:
    struct Entry {
        Named named;
        bool isWritten;
        const XTensor* twin = nullptr;
        detail::Extent extent = {};
    };

    void Add(Entry entry, Types types, const Shape* shape = nullptr);
    void CheckMemory(const Entry& entry) const;
    // Finds the entry's extent, and checks it against those of the entries before it.
    void CheckOverlap(Entry& entry) const;

    const char* op_;
    const Context* context_;
    // The entries of a usual call fit in this room, so that it allocates nothing.
    static constexpr std::size_t kUsualEntries = 24;
    alignas(Entry) std::byte room_[kUsualEntries * sizeof(Entry)];
    std::pmr::monotonic_buffer_resource memory_{room_, sizeof(room_), std::pmr::new_delete_resource()};
    std::pmr::vector<Entry> entries_{&memory_};
    const XTensor* statusTensor_ = nullptr;
    Table status_;
};

// A checked tensor's address. One that is only a shape gets a stand-in, so that plans see it as present.
void* DataOf(const XTensor& tensor);

// The distance between neighbours in row-major order, if it is always the same: over the axes in [first,
// end), or over all.
std::optional<std::int64_t> EvenStride(const XTensor& tensor, int first = 0, int end = kMaxOrder);

// The tensor's first `rowAxes` axes, at most two, number the rows. One more, if it has it, holds the items.
// A tensor with no elements gives an absent table.
Table TableOf(const XTensor& tensor, int rowAxes);

// A table's rows as a tensor of [outer, inner, length].
XTensor TensorOf(const Table& table, int devID);

}  // namespace kbest::core
