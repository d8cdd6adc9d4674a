// Completes sentences with beam search: kbest_decode "the dog" "we look"
#include <kbest/kbest.h>

#include <cmath>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include "decode/model.h"

namespace kbest::decode {
namespace {

constexpr std::int64_t kBeams = 4;
constexpr int kStepsBetweenWaits = 4;

std::vector<std::vector<Hypothesis>> Complete(const Model& model, const std::vector<Words>& beginnings,
                                              int devID) {
    const Context context{.stream = Stream::Create(devID)};
    const std::int64_t words = model.VocabularySize();
    const std::int64_t width = model.StateSize();
    const std::int64_t rows = std::ssize(beginnings) * kBeams;
    const auto upload = [&](const std::vector<float>& values, const Shape& shape) {
        XTensor tensor = MakeTensor(shape, X_FLOAT, devID, context);
        tensor.SetData(values.data(), tensor.unitNum);
        return tensor;
    };
    const XTensor embedding = upload(model.embedding, {words, width});
    const XTensor shift = upload(model.shift, {width, width});
    const XTensor output = upload(model.output, {width, words});
    const XTensor bias = upload(model.bias, {words});
    XTensor cache = upload(std::vector<float>(rows * width), {rows, width});
    XTensor state = MakeTensor({rows, width}, X_FLOAT, devID, context);
    XTensor logits = MakeTensor({rows, words}, X_FLOAT, devID, context);

    BeamSearch search(std::ssize(beginnings), words, devID,
                      {.beams = kBeams,
                       .nBest = 2,
                       .maxLength = 16,
                       .endWords = {kFullStop},
                       .startWord = kFullStop,
                       .lengthPenalty = LengthPenalty::Gnmt,
                       .lengthExponent = 0.6F,
                       .noRepeatNgramSize = 2,
                       .context = context},
                      {.prefixes = beginnings});

    std::function<void()> step = [&] {
        Gather(embedding, state, search.Words(), {.context = context});
        MatrixMul(cache, shift, state, {.beta = 1, .context = context});
        MatrixMul(state, output, logits, {.context = context});
        SumDim(logits, bias, logits, 1, {.context = context});
        search.Step(logits);
        Gather(state, cache, search.ParentRows(), {.context = context});
    };
    step();  // the first product opens cuBLAS, which is best done outside a capture
    if (devID >= 0) step = [graph = Graph::Capture(context.stream, step)] { graph.Launch(); };

    while (!search.IsDone()) {
        for (int i = 0; i < kStepsBetweenWaits; ++i) step();
    }
    return search.Results();
}

void Run(const std::vector<std::string>& texts) {
    const Model model;
    std::vector<Words> beginnings;
    beginnings.reserve(texts.size());
    for (const std::string& text : texts) beginnings.push_back(model.Encode(text));

    const int devID = GDevs.GetGPUCount() > 0 ? 0 : -1;
    const auto results = Complete(model, beginnings, devID);
    std::cout << (devID < 0 ? "On the CPU" : "On GPU 0, with the step replayed as a graph") << '\n'
              << std::fixed << std::setprecision(2);
    for (std::size_t sentence = 0; sentence < texts.size(); ++sentence) {
        std::cout << texts[sentence] << " ...\n";
        for (const Hypothesis& hypothesis : results[sentence]) {
            // A cache that followed the wrong parent would show here.
            if (!(std::abs(hypothesis.logProb - model.LogProb(hypothesis.words)) < 1e-3))
                throw std::runtime_error("the search and the model disagree on " +
                                         model.Decode(hypothesis.words));
            std::cout << std::setw(8) << hypothesis.score << "  " << model.Decode(hypothesis.words) << '\n';
        }
    }
}

}  // namespace
}  // namespace kbest::decode

int main(int argc, char** argv) {
    if (argc > 1 && argv[1][0] == '-') {
        std::cerr << "Usage: kbest_decode [BEGINNING...], such as \"the dog\"\n";
        return 2;
    }
    try {
        std::vector<std::string> texts(argv + 1, argv + argc);
        if (texts.empty()) texts = {"the cat", "we", "a bird sings"};
        kbest::decode::Run(texts);
    } catch (const std::exception& error) {
        std::cerr << "kbest_decode: " << error.what() << '\n';
        return 1;
    }
}
