#include "Model.h"

#include <algorithm>
#include <cmath>

#include "../../toolkit/tensor/XUtility.h"

namespace nmt {
namespace {

template <class T>
std::vector<T> Read(const XTensor& tensor) {
    std::vector<T> items(tensor.unitNum);
    nts::XMemCopy(items.data(), -1, tensor.data, tensor.devID, items.size() * sizeof(T));
    return items;
}

template <class T>
XTensor Make(const std::vector<T>& items, const std::vector<int>& shape, int devID) {
    XTensor tensor = {};
    InitTensor(&tensor, static_cast<int>(shape.size()), shape.data(),
               std::is_same<T, int>::value ? nts::X_INT : nts::X_FLOAT, devID);
    nts::XMemCopy(tensor.data, devID, items.data(), -1, items.size() * sizeof(T));
    return tensor;
}

// A fixed number in (-1, 1) that looks random.
float Noise(int a, int b, int c) {
    return static_cast<float>(std::sin(a * 12.9898 + b * 78.233 + c * a * 3.77 + c));
}

float Encoded(int word, int item, bool isPreNorm) {
    return word == kPoison ? NAN : Noise(word + 1, item, isPreNorm ? 50 : 60);
}

// `part` counts the keys and values of all layers.
float Cached(int word, int position, int item, int part) {
    return Noise(word + 1, item + kWidth * part, position);
}

float Hidden(double sum, bool isPreNorm) {
    return static_cast<float>(isPreNorm ? std::sin(sum) : std::cos(sum));
}

float Weight(int word, int item) { return Noise(word + 1, item, 70); }

XTensor Encode(XTensor& input, bool isPreNorm) {
    std::vector<float> items;
    for (const int word : Read<int>(input))
        for (int item = 0; item < kWidth; ++item) items.push_back(Encoded(word, item, isPreNorm));
    return Make(items, {input.dimSize[0], input.dimSize[1], kWidth}, input.devID);
}

// Appends a position to a cache, and adds all its positions to each row's sums.
void Extend(XTensor& cache, const XTensor& input, int step, int part, int heads, std::vector<double>& sums) {
    const std::vector<int> words = Read<int>(input);
    const int rows = input.dimSize[0];
    const int width = kWidth / heads;
    CheckNTErrors(step == 0 || cache.unitNum == rows * step * kWidth, "a cache does not fit the rows");
    const std::vector<float> old = step == 0 ? std::vector<float>() : Read<float>(cache);
    std::vector<float> items;
    for (int line = 0; line < heads * rows; ++line) {
        const int row = line % rows;
        const int first = line / rows * width;
        items.insert(items.end(), old.begin() + line * step * width, old.begin() + (line + 1) * step * width);
        for (int i = 0; i < width; ++i) items.push_back(Cached(words[row], step, first + i, part));
        for (int i = 0; i < (step + 1) * width; ++i)
            sums[row * kWidth + first + i % width] += items[line * (step + 1) * width + i];
    }
    cache = heads == 1 ? Make(items, {rows, step + 1, width}, input.devID)
                       : Make(items, {heads, rows, step + 1, width}, input.devID);
}

XTensor Decode(AttDecoder& decoder, XTensor& words, XTensor& encoding, XTensor& mask, int step,
               bool isPreNorm) {
    const int rows = words.dimSize[0];
    decoder.rowsSeen.push_back(rows);
    const std::vector<float> isWord = Read<float>(mask);
    std::vector<double> sums(rows * kWidth);
    for (int layer = 0; layer < decoder.nlayer; ++layer) {
        Extend(decoder.selfAttCache[layer].key, words, step, 2 * layer, decoder.heads, sums);
        Extend(decoder.selfAttCache[layer].value, words, step, 2 * layer + 1, decoder.heads, sums);
        Cache& source = decoder.enDeAttCache[layer];
        if (step == 0) source.key = source.value = encoding;
        CheckNTErrors(source.key.dimSize[0] == rows && mask.dimSize[0] == rows,
                      "the source does not fit the rows");
        const std::vector<float> keys = Read<float>(source.key);
        for (int i = 0; i < source.key.unitNum; ++i)
            sums[i / (mask.dimSize[1] * kWidth) * kWidth + i % kWidth] += keys[i] * isWord[i / kWidth];
    }
    std::vector<float> hidden(sums.size());
    for (size_t i = 0; i < sums.size(); ++i) hidden[i] = Hidden(sums[i], isPreNorm);
    return Make(hidden, {rows, 1, kWidth}, words.devID);
}

}  // namespace

XTensor AutoGather(XTensor& source, XTensor& index) {
    const int axis = source.order == 4 ? 1 : 0;
    const int heads = axis == 1 ? source.dimSize[0] : 1;
    const int rows = source.dimSize[axis];
    const int width = source.unitNum / heads / rows;
    const std::vector<float> all = Read<float>(source);
    std::vector<float> picked;
    for (int head = 0; head < heads; ++head) {
        for (const int row : Read<int>(index)) {
            const auto first = all.begin() + (head * rows + row) * width;
            picked.insert(picked.end(), first, first + width);
        }
    }
    std::vector<int> shape(source.dimSize, source.dimSize + source.order);
    shape[axis] = index.unitNum;
    return Make(picked, shape, source.devID);
}

void Cache::KeepAlive(XTensor& index) {
    key = AutoGather(key, index);
    value = AutoGather(value, index);
}

XTensor AttEncoder::RunFastPreNorm(XTensor& input, XTensor* /*mask*/) { return Encode(input, true); }
XTensor AttEncoder::RunFastPostNorm(XTensor& input, XTensor* /*mask*/) { return Encode(input, false); }

XTensor AttDecoder::RunFastPreNorm(XTensor& words, XTensor& encoding, XTensor* mask, int step) {
    return Decode(*this, words, encoding, *mask, step, true);
}

XTensor AttDecoder::RunFastPostNorm(XTensor& words, XTensor& encoding, XTensor* mask, int step) {
    return Decode(*this, words, encoding, *mask, step, false);
}

NMTModel::NMTModel(int vocabulary, int devID) {
    std::vector<float> items(vocabulary * kWidth);
    for (int i = 0; i < vocabulary * kWidth; ++i) items[i] = Weight(i / kWidth, i % kWidth);
    weight_ = Make(items, {vocabulary, kWidth}, devID);
}

void NMTModel::MakeMTMaskEnc(XTensor& padding, XTensor& mask) { mask = padding; }
XTensor NMTModel::MakeMTMaskDecInference(XTensor& padding) { return padding; }

void MakeBatch(const std::vector<std::vector<int>>& sentences, int devID, XTensor& input, XTensor& padding) {
    size_t length = 0;
    for (const auto& sentence : sentences) length = std::max(length, sentence.size());
    std::vector<int> words;
    std::vector<float> isWord;
    for (const auto& sentence : sentences) {
        for (size_t i = 0; i < length; ++i) {
            words.push_back(i < sentence.size() ? sentence[i] : 1);
            isWord.push_back(i < sentence.size() ? 1.0F : 0.0F);
        }
    }
    const std::vector<int> shape = {static_cast<int>(sentences.size()), static_cast<int>(length)};
    input = Make(words, shape, devID);
    padding = Make(isWord, shape, devID);
}

std::vector<double> LogitsOf(const NMTModel& model, const std::vector<int>& source,
                             const std::vector<int>& words) {
    std::vector<double> logits(model.outputLayer->w->dimSize[0]);
    const int layers = model.decoder->nlayer;
    for (int item = 0; item < kWidth; ++item) {
        double sum = 0;
        for (const int word : source)
            sum += layers * double{Encoded(word, item, model.config->model.encPreLN)};
        for (int part = 0; part < 2 * layers; ++part)
            for (int at = 0; at < static_cast<int>(words.size()); ++at)
                sum += Cached(words[at], at, item, part);
        const double hidden = Hidden(sum, model.config->model.decPreLN);
        for (int word = 0; word < static_cast<int>(logits.size()); ++word)
            logits[word] += hidden * Weight(word, item);
    }
    return logits;
}

}  // namespace nmt
