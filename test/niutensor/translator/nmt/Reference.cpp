#include "Reference.h"

#include <algorithm>
#include <cmath>

namespace nmt {
namespace {

using Row = std::vector<double>;
using Rows = std::vector<Row>;

// As in the toolkit, a row outside a table is an error.
double At(const XTensor& tensor, int index) {
    CheckNTErrors(index >= 0 && index < tensor.unitNum, "an index is outside its tensor");
    return static_cast<const float*>(tensor.data)[index];
}

// rows + factor x other
Rows Add(Rows rows, const Rows& other, double factor = 1) {
    for (size_t i = 0; i < rows.size(); ++i)
        for (size_t j = 0; j < rows[i].size(); ++j) rows[i][j] += factor * other[i][j];
    return rows;
}

Rows Multiply(const Rows& rows, const XTensor& weight, const XTensor& bias) {
    Rows products(rows.size(), Row(bias.unitNum));
    for (size_t i = 0; i < rows.size(); ++i) {
        for (int out = 0; out < bias.unitNum; ++out) {
            products[i][out] = At(bias, out);
            for (int in = 0; in < weight.dimSize[0]; ++in)
                products[i][out] += rows[i][in] * At(weight, in * bias.unitNum + out);
        }
    }
    return products;
}

Row LogSoftmax(Row row) {
    double sum = 0;
    for (const double item : row) sum += std::exp(item);
    for (double& item : row) item -= std::log(sum);
    return row;
}

Rows Normalise(Rows rows, const LayerNorm& norm) {
    const int width = norm.weight.unitNum;
    for (Row& row : rows) {
        double mean = 0;
        double spread = 0;
        for (const double item : row) mean += item / width;
        for (const double item : row)
            spread += std::pow(std::abs(item - mean), norm.isL1Normed ? 1 : 2) / width;
        spread = norm.isL1Normed ? spread * std::sqrt(std::acos(-1.0) / 2) : std::sqrt(spread);
        for (int i = 0; i < width; ++i)
            row[i] = (row[i] - mean) / spread * At(norm.weight, i) + At(norm.bias, i);
    }
    return rows;
}

enum class Sees { kAll, kEarlier, kSource };

Rows Attend(const Attention& block, const Rows& input, const Rows& memory, Sees sees) {
    const Rows queries = Multiply(input, block.weightQ, block.biasQ);
    const Rows keys = Multiply(memory, block.weightK, block.biasK);
    const Rows values = Multiply(memory, block.weightV, block.biasV);
    const int width = block.biasQ.unitNum / block.nhead;
    Rows mixed(input.size(), Row(block.biasQ.unitNum));
    for (int query = 0; query < static_cast<int>(input.size()); ++query) {
        const int seen = sees == Sees::kEarlier ? query + 1 : static_cast<int>(memory.size());
        for (int first = 0; first < block.biasQ.unitNum; first += width) {
            Row scores(seen);
            for (int key = 0; key < seen; ++key) {
                const int distance = std::max(-block.maxRP, std::min(key - query, block.maxRP));
                for (int i = 0; i < width; ++i) {
                    const bool isRelative = block.useRPR && sees != Sees::kSource;
                    const double shift =
                        isRelative ? At(block.RPEmbK, (distance + block.maxRP) * width + i) : 0;
                    scores[key] +=
                        queries[query][first + i] * (keys[key][first + i] + shift) / std::sqrt(width);
                }
            }
            scores = LogSoftmax(scores);
            for (int key = 0; key < seen; ++key)
                for (int i = first; i < first + width; ++i)
                    mixed[query][i] += std::exp(scores[key]) * values[key][i];
        }
    }
    return Multiply(mixed, block.weightO, block.biasO);
}

Rows FeedForward(const FFN& block, const Rows& input) {
    Rows hidden = Multiply(input, block.w1, block.b1);
    for (Row& row : hidden)
        for (double& item : row) item = std::max(item, 0.0);
    return Multiply(hidden, block.w2, block.b2);
}

// The residual stream of one stack.
class Stream {
public:
    Stream(const Stack& stack, const Embedder& embedder, const std::vector<int>& words) : stack_(stack) {
        const int width = stack.embDim;
        int position = embedder.padIdx + 1;
        for (const int word : words) {
            rows_.emplace_back();
            for (int i = 0; i < width; ++i) {
                rows_.back().push_back(At(*embedder.w, word * width + i) * std::sqrt(width) +
                                       At(embedder.posEmbeddingBase, position * width + i));
            }
            ++position;
        }
        Connect();
    }

    template <class Block>
    void Run(const LayerNorm& norm, const Block& block) {
        rows_ = stack_.preLN ? Add(rows_, block(Normalise(rows_, norm)))
                             : Normalise(Add(rows_, block(rows_)), norm);
    }

    // DLCL keeps the embeddings as they are, and each layer's output after a norm.
    void Connect() {
        if (!stack_.useHistory) return;
        const int count = static_cast<int>(history_.size());
        history_.push_back(count == 0 ? rows_ : Normalise(rows_, stack_.history->layerNorms[count - 1]));
        rows_.assign(rows_.size(), Row(stack_.embDim));
        for (int i = 0; i <= count; ++i)
            rows_ = Add(rows_, history_[i], At(stack_.history->weights[count], i));
    }

    Rows Output(const LayerNorm* norm) const { return stack_.finalNorm ? Normalise(rows_, *norm) : rows_; }

private:
    const Stack& stack_;
    Rows rows_;
    std::vector<Rows> history_;
};

Rows Encode(const AttEncoder& encoder, const std::vector<int>& source) {
    Stream stream(encoder, encoder.embedder, source);
    for (int i = 0; i < encoder.nlayer; ++i) {
        stream.Run(encoder.attLayerNorms[i],
                   [&](const Rows& x) { return Attend(encoder.selfAtts[i], x, x, Sees::kAll); });
        stream.Run(encoder.fnnLayerNorms[i], [&](const Rows& x) { return FeedForward(encoder.ffns[i], x); });
        stream.Connect();
    }
    return stream.Output(encoder.encoderLayerNorm);
}

Rows Decode(const AttDecoder& decoder, const Rows& source, const std::vector<int>& words) {
    CheckNTErrors(decoder.preLN || decoder.ffns != nullptr,
                  "the reference lacks this form, as the adapter does");
    Stream stream(decoder, *decoder.embedder, words);
    for (int i = 0; i < decoder.nlayer; ++i) {
        stream.Run(decoder.selfAttLayerNorms[i],
                   [&](const Rows& x) { return Attend(decoder.selfAtts[i], x, x, Sees::kEarlier); });
        stream.Run(decoder.enDeAttLayerNorms[i],
                   [&](const Rows& x) { return Attend(decoder.enDeAtts[i], x, source, Sees::kSource); });
        // Both of these are the toolkit's: with post-norm it takes layer 0's norm, and with no block it adds
        // the block's input.
        stream.Run(decoder.ffnLayerNorms[decoder.preLN ? i : 0], [&](const Rows& x) {
            return decoder.ffns != nullptr ? FeedForward(decoder.ffns[i], x) : x;
        });
        stream.Connect();
    }
    return stream.Output(decoder.decoderLayerNorm);
}

}  // namespace

std::vector<double> LogProbsOf(const NMTModel& model, const std::vector<int>& source,
                               std::vector<int> words) {
    words.insert(words.begin(), model.config->model.sos);
    const Row hidden = Decode(*model.decoder, Encode(*model.encoder, source), words).back();
    const XTensor& weight = *model.outputLayer->w;
    Row logits(weight.dimSize[0]);
    for (int i = 0; i < weight.unitNum; ++i)
        logits[i / hidden.size()] += hidden[i % hidden.size()] * At(weight, i);
    return LogSoftmax(logits);
}

}  // namespace nmt
