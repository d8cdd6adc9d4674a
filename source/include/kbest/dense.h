// Dense: a linear layer and what follows it, in one pass over the output.
//
//     output = residual + activation(input x weight' + bias)
//     output = residual + activation(input x gate' + gateBias) x (input x weight' + bias), with a gate
//
// Each tensor is float32, float16 or bfloat16, with any strides, and sums are float32. A GPU may round the
// input to the weight's type. On the CPU, a row's result depends neither on the other rows nor on the
// threads.
#pragma once

#include <kbest/activation.h>
#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <memory>

// Declared outside the exported namespace, so that a shared library hides their members.
namespace kbest::dense {
struct Packed;
struct PackedAccess;
}  // namespace kbest::dense

namespace KBEST_EXPORT kbest {

struct PackOptions {
    const XTensor* gate =
        nullptr;           // of the weight's shape. Every Dense on the packed weight then has this gate
    Context context = {};  // its pool gives the memory
};

// A copy of a weight, on the weight's device and in the form that Dense reads fastest. Copies share it, and
// any number of threads may use it at once.
//
// On the CPU its type is float32, bfloat16 or int8, and on a GPU float32, float16 or bfloat16. With int8,
// Dense also quantises each row of the input, and a row that is not finite gives a row of NaN. With bfloat16,
// some processors round the input to that type.
class PackedWeight {
public:
    // `weight` is [outputs, inputs], of any float type, with at least 1 of each. For int8 there are at most
    // 262,144 inputs. The copy is complete on return.
    PackedWeight(InputTensor weight, TENSOR_DATA_TYPE type, const PackOptions& options = {});
    // There are no moves, which would leave an object with no weight.
    PackedWeight(const PackedWeight&) = default;
    PackedWeight& operator=(const PackedWeight&) = default;

    [[nodiscard]] std::int64_t Outputs() const;
    [[nodiscard]] std::int64_t Inputs() const;
    [[nodiscard]] TENSOR_DATA_TYPE DataType() const;
    [[nodiscard]] int DevID() const;
    [[nodiscard]] bool HasGate() const;

private:
    friend struct dense::PackedAccess;
    std::shared_ptr<const dense::Packed> packed_;
};

struct DenseOptions {
    const XTensor* bias = nullptr;  // [outputs]
    Activation activation = Activation::None;
    const XTensor* gate = nullptr;      // of the weight's shape and type. A PackedWeight brings its own
    const XTensor* gateBias = nullptr;  // [outputs]
    const XTensor* residual = nullptr;  // of the output's shape. It may be the very same view as the output
    bool allowTF32 = false;             // as in MatrixMulOptions
    Context context = {};
};

// `input` is [..., inputs] and `weight` is [outputs, inputs], which is read where it lies. Returns
// [..., outputs] of the input's type.
XTensor Dense(InputTensor input, InputTensor weight, const DenseOptions& options = {});
XTensor Dense(InputTensor input, const PackedWeight& weight, const DenseOptions& options = {});

// Into the caller's tensor, which does not overlap the input.
void Dense(InputTensor input, InputTensor weight, OutputTensor output, const DenseOptions& options = {});
void Dense(InputTensor input, const PackedWeight& weight, OutputTensor output,
           const DenseOptions& options = {});
void _Dense(const XTensor* input, const XTensor* weight, XTensor* output, const DenseOptions& options = {});
void _Dense(const XTensor* input, const PackedWeight* weight, XTensor* output,
            const DenseOptions& options = {});

}  // namespace kbest
