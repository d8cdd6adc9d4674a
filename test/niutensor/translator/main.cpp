// Translates a sentence into one word, and prints whether that is the likeliest one.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "../toolkit/tensor/XUtility.h"
#include "nmt/Reference.h"
#include "nmt/translate/Translator.h"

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

int main(int /*count*/, char** arguments) {
    nmt::NMTConfig config;
    config.translation.inputFN = std::string(arguments[0]) + ".in";
    config.translation.outputFN = std::string(arguments[0]) + ".out";
    config.translation.maxLen = 1;
    std::ofstream(config.translation.inputFN) << "5 6 7\n";
    nmt::NMTModel model(config);
    nmt::Translator translator;
    translator.Init(config, model);
    translator.Translate();

    const std::vector<double> scores = nmt::LogProbsOf(model, {5, 6, 7, config.model.eos}, {});
    const auto best = std::max_element(scores.begin(), scores.end()) - scores.begin();
    int word = -1;
    std::ifstream(config.translation.outputFN) >> word;
    std::puts(word == best ? "the likeliest word" : "another word");
}
