// The arguments of an operator along a `dim`. rows.h shows its use.
#pragma once

#include <array>
#include <cstdint>

#include "core/arguments.h"

namespace kbest::core {

// The tensors that have the call's rows. The extra one is a shift, lengths or a count. Any but the input may
// be absent.
enum Slot : std::uint8_t { kInput, kOutput, kIndex, kExtra };
inline constexpr int kSlotCount = kExtra + 1;

// One tensor or null for each slot.
using Tensors = std::array<const XTensor*, kSlotCount>;

// What a tensor has at `dim`. On every other axis it has the input's size.
struct Along {
    enum Kind : std::uint8_t { kInputSize, kOwnSize, kNoAxis };

    Kind kind;
    std::int64_t size = 0;
    const char* sizeName = nullptr;
};

// Such an output may also be the very same view as the input.
inline constexpr Along kLikeInput{Along::kInputSize};
// No such axis, or one of size 1. A new output keeps the axis if `keepDim` says so.
constexpr Along OnePerRow(bool keepDim = false) { return {Along::kNoAxis, keepDim ? 1 : 0}; }
// Messages call the size by `name`: Sized("k", k).
constexpr Along Sized(const char* name, std::int64_t size) { return {Along::kOwnSize, size, name}; }

class Call : public Arguments {
public:
    // Also checks that -order <= dim < order.
    Call(const char* op, const XTensor* input, int dim, const Context& context, Types types = {});

    // As in Arguments, with a check of the shape. `newType` is that of a new target.
    void Read(Slot slot, Named tensor, Along along, Types types = {});
    void Write(Slot slot, Target target, const char* name, Along along, TENSOR_DATA_TYPE newType,
               Types types = {});
    // For an index or a count, whose type is `option` unless that is at its default.
    void WriteIndex(Slot slot, Target target, const char* name, Along along, TENSOR_DATA_TYPE option);
    // For the operators that return some of a row's values. `index` may be null.
    void WriteSelection(Target values, Target index, Along along, TENSOR_DATA_TYPE indexType);

    // At most 2^31 - 1 items along `dim`.
    void RequireIntLength() const;
    // That, and least <= k <= the rows' length.
    void RequireK(std::int64_t k, std::int64_t least) const;

    [[nodiscard]] Shape ShapeOf(Along along) const;
    [[nodiscard]] const XTensor& Input() const { return *tensors_[kInput]; }
    [[nodiscard]] int Dim() const { return dim_; }  // in [0, order)
    [[nodiscard]] std::int64_t Length() const { return Input().dimSize[dim_]; }

    [[nodiscard]] const Tensors& AllTensors() const { return tensors_; }
    // Null unless the slot is written.
    [[nodiscard]] XTensor* OutputAt(int slot) const { return outputs_[slot]; }
    [[nodiscard]] bool HasAxis(int slot) const { return !isOnePerRow_[slot]; }
    // Whether no output has an element.
    [[nodiscard]] bool WritesNothing() const;

    // A tensor's own number for an axis of the input other than `dim`, which the tensor may lack.
    [[nodiscard]] int OwnAxis(const XTensor& tensor, int axis) const {
        return tensor.order < Input().order && axis > dim_ ? axis - 1 : axis;
    }

private:
    void Place(Slot slot, Named tensor, Along along);
    [[nodiscard]] bool Fits(const XTensor& tensor, Along along) const;
    [[nodiscard]] std::int64_t SizeAtDim(Along along) const;

    int dim_ = 0;
    Tensors tensors_ = {};
    std::array<XTensor*, kSlotCount> outputs_ = {};
    std::array<bool, kSlotCount> isOnePerRow_ = {};
};

inline constexpr const char* kValuesName = "the values output";
inline constexpr const char* kIndexName = "the index output";

}  // namespace kbest::core
