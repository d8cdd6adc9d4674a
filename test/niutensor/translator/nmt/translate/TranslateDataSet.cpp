#include "TranslateDataSet.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

#include "../../../toolkit/tensor/XUtility.h"

namespace nmt {

void TranslateDataset::Init(NMTConfig& myConfig, bool /*notUsed*/) {
    config_ = &myConfig;
    for (int word = 0; word < myConfig.model.tgtVocabSize; ++word)
        tgtVocab.id2token[word] = std::to_string(word);
    std::ifstream file(myConfig.translation.inputFN);
    for (std::string line; std::getline(file, line);) {
        std::istringstream words(line);
        lines_.emplace_back(std::istream_iterator<int>(words), std::istream_iterator<int>());
    }
    appendEmptyLine = lines_.size() % 2 != 0;
    if (appendEmptyLine) lines_.push_back({3});
    for (int i = 0; i < static_cast<int>(lines_.size()); ++i) {
        (lines_[i].empty() ? emptyLines : order_).Add(i);
        lines_[i].push_back(myConfig.model.eos);
    }
    std::stable_sort(order_.items.begin(), order_.items.end(),
                     [&](int a, int b) { return lines_[a].size() > lines_[b].size(); });
}

bool TranslateDataset::GetBatchSimple(XList* inputs, XList* info) {
    const int room = std::min(config_->common.sBatchSize, buf->Size() - next_);
    IntList& lineOfRow = *static_cast<IntList*>((*info)[1]);
    int& wordCount = *static_cast<int*>((*info)[0]);
    lineOfRow = {};
    wordCount = 0;
    std::vector<std::vector<int>> sentences;
    for (int row = 0; row < std::max(room - room % 2, 1); ++row) {
        lineOfRow.Add(order_[next_++]);
        sentences.push_back(lines_[lineOfRow[row]]);
        wordCount += static_cast<int>(sentences.back().size());
    }
    MakeBatch(sentences, *config_, *static_cast<XTensor*>((*inputs)[0]),
              *static_cast<XTensor*>((*inputs)[1]));
    return true;
}

void MakeBatch(const std::vector<std::vector<int>>& sentences, const NMTConfig& config, XTensor& input,
               XTensor& padding) {
    size_t length = 0;
    for (const auto& sentence : sentences) length = std::max(length, sentence.size());
    std::vector<int> words;
    std::vector<float> isWord;
    for (const auto& sentence : sentences) {
        for (size_t i = 0; i < length; ++i) {
            words.push_back(i < sentence.size() ? sentence[i] : config.model.pad);
            isWord.push_back(i < sentence.size() ? 1.0F : 0.0F);
        }
    }
    const int shape[] = {static_cast<int>(sentences.size()), static_cast<int>(length)};
    const int devID = config.common.devID;
    InitTensor(&input, 2, shape, X_INT, devID);
    InitTensor(&padding, 2, shape, X_FLOAT, devID);
    XMemCopy(input.data, devID, words.data(), -1, words.size() * sizeof(int));
    XMemCopy(padding.data, devID, isWord.data(), -1, isWord.size() * sizeof(float));
}

}  // namespace nmt
