// Dense's front, and PackedWeight.
#include <kbest/dense.h>
#include <kbest/tensor_view.h>

#include <vector>

#include "core/dense_rows.h"
#include "matmul/dense/front.h"
#include "matmul/dense/stage.h"

namespace kbest {
namespace dense {

struct PackedAccess {
    static const Packed& Of(const PackedWeight& weight) { return *weight.packed_; }
};

namespace {

constexpr const char* kOp = "Dense";
constexpr const char* kWeightName = "the weight";
constexpr const char* kGateName = "the gate";

struct Weights {
    Weight weight;
    Weight gate;
    Shape shape;
    bool hasGate;
};

Weights ReadWeights(core::Call& call, const XTensor* weight, const DenseOptions& options) {
    call.Arguments::Read({weight, kWeightName}, core::kFloatTypes);
    if (weight->order != 2)
        call.Fail("the weight has shape ", weight->ShapeString(), " but must be [outputs, inputs]");
    if (options.gate == nullptr) return {Borrow(*weight), {}, weight->GetShape(), false};
    call.Arguments::Read({options.gate, kGateName});
    core::CheckSameType(kOp, {options.gate, kGateName}, {weight, kWeightName});
    core::CheckShape(kOp, {options.gate, kGateName}, weight->GetShape());
    return {Borrow(*weight), Borrow(*options.gate), weight->GetShape(), true};
}

Weights ReadWeights(core::Call& call, const PackedWeight* weight, const DenseOptions& options) {
    if (weight == nullptr) call.Fail("the weight is a null pointer");
    if (options.gate != nullptr) call.Fail("the gate of a PackedWeight must be given in its PackOptions");
    const Packed& packed = PackedAccess::Of(*weight);
    call.Arguments::Read({&packed.storage, kWeightName});
    Weights weights{packed.weights[0], weight->HasGate() ? packed.weights[1] : Weight{},
                    Shape{weight->Outputs(), weight->Inputs()}, weight->HasGate()};
    // An earlier kernel may still be writing the caller's biases.
    weights.weight.isConstant = weights.gate.isConstant =
        options.bias == nullptr && options.gateBias == nullptr;
    return weights;
}

void CheckAndRun(core::Call& call, const Weights& weights, core::Target output, const DenseOptions& options) {
    const std::int64_t outputs = weights.shape.Sizes()[0];
    if (weights.shape.Sizes()[1] != call.Length() || call.Length() == 0) {
        call.Fail("the weight has shape ", weights.shape.ToString(),
                  " but must be [outputs, inputs], where the input of shape ", call.Input().ShapeString(),
                  " has a width of at least 1");
    }
    CheckSizes(call, outputs);
    if (options.activation < Activation::None || options.activation > Activation::Silu)
        call.Fail("activation is ", static_cast<int>(options.activation), ", which is no Activation");
    if (options.gateBias != nullptr && !weights.hasGate) call.Fail("there is a gateBias but no gate for it");
    const Shape shape = call.ShapeOf(core::Sized("outputs", outputs));
    const auto readOptional = [&](core::Named tensor, const Shape& expected) {
        if (tensor.tensor == nullptr) return;
        call.Arguments::Read(tensor, core::kFloatTypes);
        core::CheckShape(kOp, tensor, expected);
    };
    readOptional({options.bias, "the bias"}, {outputs});
    readOptional({options.gateBias, "the gate's bias"}, {outputs});
    // The output may be the residual's twin, but not that of another argument which is the same object.
    const bool isInitialised = options.residual != nullptr && options.residual->order >= 0;
    const XTensor residual = isInitialised ? View(*options.residual) : XTensor();
    readOptional({options.residual != nullptr ? &residual : nullptr, "the residual"}, shape);
    if (output.isNew) call.Make(output, shape, call.Input().dataType);
    call.Arguments::Write({output.tensor, core::kOutputName}, core::kFloatTypes,
                          isInitialised ? &residual : nullptr);
    core::CheckShape(kOp, {output.tensor, core::kOutputName}, shape);
    if (output.tensor->unitNum == 0) return;

    core::Stages::Run(call, [&](core::Stages& stages) {
        const core::DenseRows results(stages, output.tensor, 1, /*isRead=*/false);
        Apply(stages, {.input = core::ReadRows(stages, &call.Input()),
                       .parts = {{weights.weight, core::ReadRows(stages, options.bias)(0)}},
                       .gate = {weights.gate, core::ReadRows(stages, options.gateBias)(0)},
                       .activation = options.activation,
                       .residual = core::ReadRows(stages, options.residual),
                       .output = results.Get(),
                       .allowTF32 = options.allowTF32});
        results.Store(stages, *output.tensor);
    });
}

template <class AnyWeight>
void Run(const XTensor* input, const AnyWeight* weight, core::Target output, const DenseOptions& options) {
    core::Call call(kOp, input, -1, options.context, core::kFloatTypes);
    CheckAndRun(call, ReadWeights(call, weight, options), output, options);
}

}  // namespace
}  // namespace dense

PackedWeight::PackedWeight(InputTensor weight, TENSOR_DATA_TYPE type, const PackOptions& options) {
    core::Arguments call("PackedWeight", {weight.tensor, dense::kWeightName}, options.context,
                         core::kRealTypes);
    if (options.context.dryRun != nullptr) call.Fail("packing takes no scratch, and has no dry run");
    std::vector<XTensor> matrices;
    matrices.push_back(View(*weight));
    if (options.gate != nullptr) {
        call.Read({options.gate, dense::kGateName}, core::kRealTypes);
        core::CheckShape(call.Op(), {options.gate, dense::kGateName}, weight->GetShape());
        matrices.push_back(View(*options.gate));
    }
    packed_ = std::make_shared<dense::Packed>(
        dense::Pack(matrices, type, call.DevID(), options.context, call.Op()));
}

std::int64_t PackedWeight::Outputs() const { return packed_->weights[0].Outputs(); }
std::int64_t PackedWeight::Inputs() const { return packed_->weights[0].Inputs(); }
TENSOR_DATA_TYPE PackedWeight::DataType() const { return packed_->weights[0].matrix.type; }
int PackedWeight::DevID() const { return packed_->storage.devID; }
bool PackedWeight::HasGate() const { return packed_->weights.size() > 1; }

XTensor Dense(InputTensor input, InputTensor weight, const DenseOptions& options) {
    XTensor output;
    dense::Run(input.tensor, weight.tensor, core::New(output), options);
    return output;
}

XTensor Dense(InputTensor input, const PackedWeight& weight, const DenseOptions& options) {
    XTensor output;
    dense::Run(input.tensor, &weight, core::New(output), options);
    return output;
}

void Dense(InputTensor input, InputTensor weight, OutputTensor output, const DenseOptions& options) {
    dense::Run(input.tensor, weight.tensor, output.tensor, options);
}

void Dense(InputTensor input, const PackedWeight& weight, OutputTensor output, const DenseOptions& options) {
    dense::Run(input.tensor, &weight, output.tensor, options);
}

void _Dense(const XTensor* input, const XTensor* weight, XTensor* output, const DenseOptions& options) {
    dense::Run(input, weight, output, options);
}

void _Dense(const XTensor* input, const PackedWeight* weight, XTensor* output, const DenseOptions& options) {
    dense::Run(input, weight, output, options);
}

}  // namespace kbest
