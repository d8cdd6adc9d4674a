// NiuTrans.NMT's beam search and greedy search, done by kbest. It is C++11, and is compiled into the toolkit
// in place of nmt/translate/Searcher.cpp, with the toolkit's flags and its `nmt` and `tensor` folders on the
// include path. The CMake function kbest_replace_niutrans_search does all that.
//
// The toolkit runs its encoder and decoder, and kbest all that lies between two steps of the decoder. It
// works on the toolkit's own memory, and on a GPU in the legacy default stream, as the toolkit does.
#include <kbest/c_beam_search.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <numeric>
#include <vector>

#include "XUtility.h"
#include "niutensor_operand.h"
#include "translate/Searcher.h"

namespace nmt {
namespace {

using kbest_adapter::Check;
using kbest_adapter::Operand;
using nts::XTensor;

// Dropping rows copies every cache, so it waits until this share of them has finished.
const int kDroppedShare = 8;
// A GPU is no faster with a few rows less.
const int kLeastDroppedGpuRows = 64;
// The toolkit's pools do not align. The projection is fastest from a multiple of this.
const int kLogitAlignment = 256;

void CopyIn(const std::vector<int>& items, XTensor& tensor) {
    nts::XMemCopy(tensor.data, tensor.devID, items.data(), -1, items.size() * sizeof(int));
}

void Upload(const std::vector<int>& items, int devID, XTensor& tensor) {
    const int size = static_cast<int>(items.size());
    InitTensor(&tensor, 1, &size, nts::X_INT, devID);
    CopyIn(items, tensor);
}

std::vector<int> Download(const void* data, int devID, int count) {
    std::vector<int> items(count);
    nts::XMemCopy(items.data(), -1, data, devID, items.size() * sizeof(int));
    return items;
}

// Runs the toolkit's model on one batch. It has a row for each beam of each sentence that it still holds.
class Decoder {
public:
    Decoder(NMTModel& model, XTensor& input, XTensor& padding, int beams)
        : model_(model), beams_(beams), devID_(input.devID), sentences_(input.dimSize[0]) {
        std::iota(sentences_.begin(), sentences_.end(), 0);
        XTensor mask;
        model.MakeMTMaskEnc(padding, mask);
        XTensor encoding = model.config->model.encPreLN ? model.encoder->RunFastPreNorm(input, &mask)
                                                        : model.encoder->RunFastPostNorm(input, &mask);
        std::vector<int> sentenceOfRow(Rows());
        for (int row = 0; row < Rows(); ++row) sentenceOfRow[row] = row / beams;
        XTensor index;
        Upload(sentenceOfRow, devID_, index);
        SetRows(encoding, padding, index);
        MakeLogits();
    }

    // The places in the batch of the sentences that it holds, in the order of their rows.
    const std::vector<int>& Sentences() const { return sentences_; }
    int Rows() const { return static_cast<int>(sentences_.size()) * beams_; }

    // Takes each row's last word, and returns the logits of the next: [rows, vocabulary].
    const kbest_tensor* Step(const std::vector<int>& words, int step) {
        CopyIn(words, words_);
        XTensor hidden = model_.config->model.decPreLN
                             ? model_.decoder->RunFastPreNorm(words_, encoding_, &mask_, step)
                             : model_.decoder->RunFastPostNorm(words_, encoding_, &mask_, step);
        hidden.Reshape(Rows(), hidden.unitNum / Rows());
        logitShape_[0] = Rows();
        Check(kbest_project(Operand(&hidden).Get(), Operand(model_.outputLayer->w).Get(), &logits_, nullptr,
                            nullptr));
        return &logits_;
    }

    // A sentence's beams have the same source, so the caches of the attention to the source need no
    // reordering.
    void ReorderCaches(kbest_search* search, const kbest_tensor* slots) {
        std::deque<Operand> operands;
        std::vector<const kbest_tensor*> caches;
        for (int layer = 0; layer < model_.decoder->nlayer; ++layer) {
            Cache& cache = model_.decoder->selfAttCache[layer];
            for (const XTensor* tensor : {&cache.key, &cache.value}) {
                operands.emplace_back(tensor);
                // A cache is [rows, positions, width], or in later versions [heads, rows, positions, width].
                if (tensor->order == 4) operands.back().SwapFirstTwoAxes();
                caches.push_back(operands.back().Get());
            }
        }
        kbest_reorder_options options = KBEST_REORDER_OPTIONS_INIT;
        options.slots = slots;
        Check(kbest_search_reorder_caches(search, caches.data(), caches.size(), -2, &options, nullptr));
    }

    // Drops the finished sentences, if that pays, and says whether it did.
    bool Drop(const std::vector<bool>& isFinished) {
        const std::vector<int> kept = GroupsToKeep(isFinished);
        const int dropped = Rows() - static_cast<int>(kept.size()) * beams_;
        if (dropped * kDroppedShare < Rows() || (devID_ >= 0 && dropped < kLeastDroppedGpuRows)) return false;

        std::vector<int> sentences;
        std::vector<int> rows;
        for (const int group : kept) {
            sentences.push_back(sentences_[group]);
            for (int beam = 0; beam < beams_; ++beam) rows.push_back(group * beams_ + beam);
        }
        sentences_.swap(sentences);
        XTensor index;
        Upload(rows, devID_, index);
        for (int layer = 0; layer < model_.decoder->nlayer; ++layer) {
            model_.decoder->selfAttCache[layer].KeepAlive(index);
            model_.decoder->enDeAttCache[layer].KeepAlive(index);
        }
        SetRows(encoding_, padding_, index);
        return true;
    }

private:
    // The toolkit gives its own layers only batches of even size, so a finished sentence may stay as a
    // filler.
    std::vector<int> GroupsToKeep(const std::vector<bool>& isFinished) const {
        bool needsFiller = std::count(isFinished.begin(), isFinished.end(), false) % 2 != 0;
        std::vector<int> kept;
        for (int group = 0; group < static_cast<int>(sentences_.size()); ++group) {
            if (isFinished[sentences_[group]]) {
                if (!needsFiller) continue;
                needsFiller = false;
            }
            kept.push_back(group);
        }
        return kept;
    }

    void SetRows(XTensor& encoding, XTensor& padding, XTensor& index) {
        encoding_ = AutoGather(encoding, index);
        padding_ = AutoGather(padding, index);
        mask_ = model_.MakeMTMaskDecInference(padding_);
        const int shape[] = {Rows(), 1};
        InitTensor(&words_, 2, shape, nts::X_INT, devID_);
    }

    void MakeLogits() {
        const XTensor& weight = *model_.outputLayer->w;
        const int stride = KBEST_ALIGNED_ROW_STRIDE(weight.dimSize[0]);
        const int shape[] = {Rows(), stride + kLogitAlignment};  // with room to move the start
        InitTensor(&logitMemory_, 2, shape, weight.dataType, devID_);
        const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(logitMemory_.data);
        const std::uintptr_t start = (address + kLogitAlignment - 1) / kLogitAlignment * kLogitAlignment;
        logitShape_[1] = weight.dimSize[0];
        logitStrides_[0] = stride;
        logits_ = KBEST_TENSOR_INIT(start, kbest_adapter::TypeOf(weight), devID_, 2, logitShape_);
        logits_.strides = logitStrides_;
    }

    NMTModel& model_;
    int beams_;
    int devID_;
    std::vector<int> sentences_;
    XTensor encoding_;
    XTensor padding_;
    XTensor mask_;
    XTensor words_;
    XTensor logitMemory_;
    int64_t logitShape_[2] = {};
    int64_t logitStrides_[2] = {0, 1};
    kbest_tensor logits_ = {};
};

// The items of `all` that belong to the decoder's rows, where each sentence of the batch has `beams` items.
std::vector<int> OfRows(const std::vector<int>& all, const Decoder& decoder, int beams) {
    std::vector<int> items;
    for (const int sentence : decoder.Sentences())
        items.insert(items.end(), all.begin() + sentence * beams, all.begin() + (sentence + 1) * beams);
    return items;
}

bool AreAll(const std::vector<bool>& flags) { return std::count(flags.begin(), flags.end(), false) == 0; }

int LengthLimit(const XTensor& input, float wordsPerSourceWord, int maxLen) {
    const float sourceLength = static_cast<float>(input.dimSize[input.order - 1]);
    const int limit = std::min(static_cast<int>(sourceLength * wordsPerSourceWord), maxLen);
    CheckNTErrors(limit > 0, "kbest: -maxlen and -maxlenalpha must allow at least one word");
    return limit;
}

// A NaN among one sentence's logits, as float16 can give, must not cost the translations of all the others.
// So bad data, after which a search is intact, only goes to the toolkit's log. Returns whether there was any.
bool CheckOrLog(kbest_status status) {
    if (status == KBEST_OK) return false;
    if (kbest_last_bad_data() == nullptr) Check(status);
    LOG("kbest: %s", kbest_last_error());
    return true;
}

// Steps until every sentence has finished. The search's pad word is the end word, which no live beam has. So
// the one copy that brings a step's words to the host also tells which sentences have finished.
void RunBeams(kbest_search* search, const kbest_search_options& options, Decoder& decoder, int devID) {
    const int beams = static_cast<int>(options.beams);
    const int sentences = static_cast<int>(decoder.Sentences().size());
    const kbest_tensor* next = nullptr;
    Check(kbest_search_tensor(search, KBEST_SEARCH_WORDS, &next));
    std::vector<int> words(sentences * beams, static_cast<int>(options.start_word));
    std::vector<bool> isFinished(sentences, false);
    XTensor slotMemory;
    bool hasDropped = false;
    for (int step = 0; step < options.max_length; ++step) {
        const Operand slots(hasDropped ? &slotMemory : nullptr);
        kbest_search_step_options stepOptions = KBEST_SEARCH_STEP_OPTIONS_INIT;
        stepOptions.slots = slots.Get();
        const kbest_tensor* logits = decoder.Step(OfRows(words, decoder, beams), step);
        CheckOrLog(kbest_search_step(search, logits, &stepOptions, nullptr));
        decoder.ReorderCaches(search, slots.Get());

        words = Download(next->data, devID, sentences * beams);
        for (int sentence = 0; sentence < sentences; ++sentence) {
            const auto first = words.begin() + sentence * beams;
            isFinished[sentence] = std::count(first, first + beams, options.pad_word) == beams;
        }
        if (AreAll(isFinished)) break;
        if (decoder.Drop(isFinished)) {
            Upload(decoder.Sentences(), devID, slotMemory);
            hasDropped = true;
        }
    }
}

}  // namespace

// The toolkit's header has further members and functions, which only its own search uses.
BeamSearch::BeamSearch()
    : alpha(0), maxLen(0), beamSize(0), endSymbols(new int[1]()), startSymbol(-1), scalarMaxLength(0) {}

BeamSearch::~BeamSearch() { delete[] endSymbols; }

void BeamSearch::Init(NMTConfig& config) {
    alpha = config.translation.lenAlpha;
    maxLen = config.translation.maxLen;
    beamSize = config.translation.beamSize;
    endSymbols[0] = config.model.eos;
    startSymbol = config.model.sos;
    scalarMaxLength = config.translation.maxLenAlpha;
}

void BeamSearch::Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** output, XTensor& score) {
    const int sentences = input.dimSize[0];
    const int64_t endWord = endSymbols[0];
    kbest_search_options options = KBEST_SEARCH_OPTIONS_INIT;
    options.beams = beamSize;
    options.max_length = LengthLimit(input, scalarMaxLength, maxLen);
    options.start_word = startSymbol;
    options.pad_word = endWord;
    options.end_words = {&endWord, 1};
    options.length_penalty = KBEST_LENGTH_PENALTY_GNMT;
    options.length_exponent = alpha;
    kbest_search* made = nullptr;
    Check(kbest_search_create(sentences, model->outputLayer->w->dimSize[0], input.devID, &options, nullptr,
                              nullptr, &made));
    const std::unique_ptr<kbest_search, void (*)(kbest_search*)> search(made, kbest_search_destroy);

    Decoder decoder(*model, input, padding, beamSize);
    RunBeams(search.get(), options, decoder, input.devID);

    const kbest_hypotheses* results = nullptr;
    if (CheckOrLog(kbest_search_results(search.get(), &results, nullptr)))
        Check(kbest_search_results(search.get(), &results, nullptr));
    const int shape[] = {sentences, 1};
    InitTensor(&score, 2, shape, nts::X_FLOAT, -1);
    float* scores = static_cast<float*>(score.data);
    for (int sentence = 0; sentence < sentences; ++sentence) {
        scores[sentence] = -1e9F;  // the toolkit's score for no translation
        if (results[sentence].count == 0) continue;
        const kbest_hypothesis& best = results[sentence].items[0];
        scores[sentence] = best.score;
        const size_t length = best.words.count - (best.has_end_word != 0 ? 1 : 0);
        for (size_t i = 0; i < length; ++i) output[sentence]->Add(static_cast<int>(best.words.items[i]));
    }
}

GreedySearch::GreedySearch() : maxLen(0), endSymbols(new int[1]()), startSymbol(-1), scalarMaxLength(0) {}

GreedySearch::~GreedySearch() { delete[] endSymbols; }

void GreedySearch::Init(NMTConfig& config) {
    maxLen = config.translation.maxLen;
    endSymbols[0] = config.model.eos;
    startSymbol = config.model.sos;
    scalarMaxLength = config.translation.maxLenAlpha;
}

// It needs no scores, so it takes the largest logit as it is.
void GreedySearch::Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** outputs) {
    const int limit = LengthLimit(input, scalarMaxLength, maxLen);
    Decoder decoder(*model, input, padding, 1);
    const int shape[] = {decoder.Rows(), 1};
    XTensor bestLogits;
    XTensor bestWords;
    InitTensor(&bestLogits, 2, shape, model->outputLayer->w->dataType, input.devID);
    InitTensor(&bestWords, 2, shape, nts::X_INT, input.devID);
    std::vector<int> words(shape[0], startSymbol);
    std::vector<bool> isFinished(shape[0], false);
    for (int step = 0; step < limit; ++step) {
        Operand values(&bestLogits);
        Operand positions(&bestWords);
        values.Narrow(0, shape[0], decoder.Rows());
        positions.Narrow(0, shape[0], decoder.Rows());
        Check(kbest_topk(decoder.Step(OfRows(words, decoder, 1), step), values.Get(), positions.Get(), 1, 1,
                         nullptr, nullptr));

        const std::vector<int> best = Download(bestWords.data, input.devID, decoder.Rows());
        for (int row = 0; row < decoder.Rows(); ++row) {
            const int sentence = decoder.Sentences()[row];
            words[sentence] = best[row];
            if (best[row] == endSymbols[0]) isFinished[sentence] = true;
            if (!isFinished[sentence]) outputs[sentence]->Add(best[row]);
        }
        if (AreAll(isFinished)) break;
        decoder.Drop(isFinished);
    }
}

}  // namespace nmt
