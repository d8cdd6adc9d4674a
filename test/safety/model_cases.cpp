#include "safety/model_cases.h"

#include <kbest/kbest.h>

#include <tuple>

#include "support/random_model.h"

namespace kbest::test::safety {
namespace {

// The first sentence has a prompt and outgrows its first cache, and the second is scored.
void Generate(const ModelForm& form, TENSOR_DATA_TYPE type, const SearchSettings& settings,
              unsigned sentences) {
    const RandomModel model(form);
    std::vector<Request> requests;
    for (unsigned i = 0; i < sentences; ++i)
        requests.push_back(model.RequestOf(i == 1 ? 37 : 1 + i % 3, i, 3));
    requests[0].prompt = {1, 7, 8};
    requests[0].maxLength = sentences == 2 ? 22 : 3;
    requests[1].target = {9, 30, 2};
    std::ignore = Generator(model.Load({.devID = 0, .computeType = type})).Generate(requests, settings);
}

XTensor Random(const Shape& shape, TENSOR_DATA_TYPE type) {
    XTensor tensor = MakeTensor(shape, type);
    tensor.SetDataRand(-1, 1);
    return CopyToDevice(tensor, 0);
}

// The caller's own encoder and search.
void Decode(ModelForm form) {
    form.spec.encoder = {};
    const auto source = std::make_shared<XTensor>(Random({5, form.spec.width}, X_FLOAT16));
    Decoder decoder(RandomModel(form).Load({.devID = 0, .computeType = X_FLOAT16, .borrowsWeights = true}),
                    {{.prompt = {1, 7}, .encodedSource = source}}, 3);
    XTensor logits = MakeTensor({3, form.spec.decoder.vocabulary}, X_FLOAT, 0);
    XTensor choices = MakeTensor({3}, X_INT64, 0);
    choices.SetDataFixed(2);
    decoder.Predict(logits);
    decoder.Append(choices, &choices);
    decoder.Predict(logits);
    CopyToDevice(logits, -1);
}

struct Product {
    std::int64_t rows, outputs, inputs;
    bool isGated = false;
    bool hasFloatInput = false;
};

// Between them they take every tile of both kernels. No size fills its last tile, some inputs go round the
// ring, and some are split over a cluster. An odd number of outputs does not suit the kernel for Hopper.
constexpr Product kProducts[] = {{31, 2500, 776},
                                 {31, 2500, 72, true},
                                 {31, 6404, 72},
                                 {31, 6404, 72, true},
                                 {70, 3012, 584},
                                 {40, 17'000, 72},
                                 {130, 3012, 328},
                                 {130, 8500, 72},
                                 {20, 72, 2056},
                                 {31, 1501, 72},
                                 {31, 1501, 72, false, true},
                                 {7, 2501, 72},
                                 {7, 2501, 72, false, true}};

// Reading the output lets initcheck see that all of it was written.
void Multiply(TENSOR_DATA_TYPE type, const Product& product) {
    const XTensor weight = Random({product.outputs, product.inputs}, type);
    const XTensor bias = Random({product.outputs}, type);
    const XTensor input = Random({product.rows, product.inputs}, product.hasFloatInput ? X_FLOAT : type);
    const DenseOptions options{
        .bias = &bias, .activation = Activation::Gelu, .gate = product.isGated ? &weight : nullptr};
    CopyToDevice(Dense(input, weight, options), -1);
}

}  // namespace

std::vector<ModelCase> ModelCases() {
    std::vector<ModelCase> cases;
    const std::vector<ModelForm> forms = ModelForms(true);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT16, X_BFLOAT16, X_FLOAT}) {
        const std::string name = MakeMessage(" in ", DataTypeName(type));
        for (const ModelForm& form : forms)
            cases.push_back({form.name + name, [=] { Generate(form, type, {.beams = 3}, 2); }});
        for (const Product& product : kProducts)
            cases.push_back({MakeMessage("Dense of ", product.rows, " x ", product.outputs, name),
                             [=] { Multiply(type, product); }});
    }
    for (const int form : {0, 3}) {
        for (const unsigned sentences : {3, 12})
            cases.push_back({"deferred norms",
                             [=] { Generate(WideModelForms()[form], X_FLOAT16, {.beams = 3}, sentences); }});
    }
    cases.push_back({"a norm of long rows", [] { CopyToDevice(RmsNorm(Random({3, 4100}, X_FLOAT)), -1); }});
    cases.push_back({"many beams", [=] { Generate(forms[3], X_FLOAT16, {.beams = 11}, 60); }});
    cases.push_back(
        {"a penalty", [=] { Generate(forms[0], X_FLOAT16, {.beams = 1, .repetitionPenalty = 2}, 3); }});
    cases.push_back(
        {"draws", [=] { Generate(forms[0], X_FLOAT16, {.beams = 1, .sampling = SamplingSettings{}}, 3); }});
    cases.push_back({"Decoder", [=] { Decode(forms[0]); }});
    for (const std::int64_t outputs : {7, 8})
        cases.push_back({"Dense by cuBLAS", [=] { Multiply(X_FLOAT16, {5, outputs, 13}); }});
    return cases;
}

}  // namespace kbest::test::safety
