// A Dense's weights, either where the caller keeps them or packed for the device's kernels.
#pragma once

#include <kbest/context.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "core/table.h"

namespace kbest::dense {

// A matrix of [outputs, inputs], in plain numbers. It owns nothing.
struct Weight {
    // A row for each output, so `outer` counts the outputs and `length` the inputs. Where it lies, it may
    // have any strides. In panels, only the address, the type and those two sizes have a meaning.
    core::Table matrix;
    bool isInPanels = false;  // the CPU's packed layout
    // Whether all writes to it, and to the vectors that come with it, ended before any kernel that is still
    // running began. A kernel may then load it while the one before it runs.
    bool isConstant = false;
    // For int8, in which weight (o, i) stands for its integer x outputScales[o] x inputScales[i] +
    // inputMeans[i].
    const float* outputScales = nullptr;
    const float* inputScales = nullptr;
    const float* inputMeans = nullptr;         // null for zeros
    const std::int32_t* outputSums = nullptr;  // of each output's integers

    [[nodiscard]] bool IsPresent() const { return matrix.IsPresent(); }
    [[nodiscard]] std::int64_t Outputs() const { return matrix.outer; }
    [[nodiscard]] std::int64_t Inputs() const { return matrix.length; }
};

// A checked tensor of [outputs, inputs], where it lies.
Weight Borrow(const XTensor& weight);

inline constexpr TENSOR_DATA_TYPE kCpuPackedTypes[] = {X_FLOAT, X_BFLOAT16, X_INT8};

struct Packed {
    XTensor storage;
    std::vector<Weight> weights;
};

// Packs matrices that meet the same input, so that they share its conversion. Each is [outputs, inputs], of
// any float type and strides, on any device. `type` is float32, bfloat16 or int8 for the CPU. For a GPU it is
// float32, float16 or bfloat16, and the matrices become the dense rows of one. The work is done on return, so
// the weights are constant.
//
// On the CPU, `room` may give it PackedHostBytes of the caller's, aligned as a pool's are. The storage then
// stays empty.
Packed Pack(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type, int devID, const Context& context,
            const char* op, std::byte* room = nullptr);
std::int64_t PackedHostBytes(std::span<const XTensor> matrices, TENSOR_DATA_TYPE type);

// On the host, one output's weights as floats, from either layout.
void ReadRow(const Weight& weight, std::int64_t output, float* row);

}  // namespace kbest::dense
