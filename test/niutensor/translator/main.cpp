// Translates a sentence into one word, and prints whether that is the likeliest one.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../toolkit/tensor/XUtility.h"
#include "nmt/translate/Searcher.h"

void nts::XMemCopy(void* target, int /*targetDevID*/, const void* source, int /*sourceDevID*/,
                   std::size_t bytes) {
    std::memcpy(target, source, bytes);
}

void nts::InitTensor(XTensor* tensor, int order, const int* shape, TENSOR_DATA_TYPE type, int devID) {
    *tensor = {nullptr, type, devID, 1, order, {}, false, nullptr};
    for (int dim = 0; dim < order; ++dim) tensor->unitNum *= tensor->dimSize[dim] = shape[dim];
    tensor->memory.reset(std::calloc(tensor->unitNum, sizeof(float)), std::free);
    tensor->data = tensor->memory.get();
}

int main() {
    nmt::NMTModel model(20, -1);
    model.config->translation.beamSize = 4;
    model.config->translation.maxLen = 1;
    const std::vector<int> source = {5, 6, 7};
    nts::XTensor input = {};
    nts::XTensor padding = {};
    nts::XTensor score = {};
    nmt::MakeBatch({source}, -1, input, padding);
    nmt::IntList words;
    nmt::IntList* outputs[] = {&words};
    nmt::BeamSearch search;
    search.Init(*model.config);
    search.Search(&model, input, padding, outputs, score);

    const std::vector<double> logits = nmt::LogitsOf(model, source, {model.config->model.sos});
    const int best = static_cast<int>(std::max_element(logits.begin(), logits.end()) - logits.begin());
    std::puts(words.items == std::vector<int>{best} ? "the likeliest word" : "another word");
}
