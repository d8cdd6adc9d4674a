// NiuTrans.NMT's beam search and greedy search, done by kbest, with the encoder and the decoder. It is C++11,
// and is compiled into the toolkit in place of nmt/translate/Searcher.cpp, with the toolkit's flags and its
// `nmt` and `tensor` folders on the include path. The CMake function kbest_replace_niutrans_search does all
// that.
#include <vector>

#include "niutrans_nmt_search.h"
#include "translate/Searcher.h"

namespace nmt {
namespace {

using kbest_adapter::Sentence;

// The toolkit's header fixes the members of its two classes. Both have the pointer `endSymbols`, which only
// the file that this one replaces would read, so that is where each keeps its search.
kbest_adapter::Search* SearchAt(int* slot) { return reinterpret_cast<kbest_adapter::Search*>(slot); }

void Renew(int*& slot, const NMTConfig& config, int beams) {
    auto* const search = new kbest_adapter::Search(config, beams);
    delete SearchAt(slot);
    slot = reinterpret_cast<int*>(search);
}

std::vector<Sentence> Run(kbest_adapter::Search* search, const NMTModel& model, const XTensor& input,
                          const XTensor& padding, IntList** outputs) {
    if (search == nullptr) kbest_adapter::Fail("a search needs a call of Init before Search");
    search->Use(model);
    std::vector<Sentence> sentences = search->ReadBatch(input, padding);
    search->Translate(sentences);
    for (size_t i = 0; i < sentences.size(); ++i) {
        for (const int word : sentences[i].translation) outputs[i]->Add(word);
    }
    return sentences;
}

}  // namespace

// The toolkit's header has further members and functions, which only its own search uses.
BeamSearch::BeamSearch() : endSymbols(nullptr) {}

BeamSearch::~BeamSearch() { delete SearchAt(endSymbols); }

void BeamSearch::Init(NMTConfig& config) { Renew(endSymbols, config, config.translation.beamSize); }

void BeamSearch::Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** output, XTensor& score) {
    const std::vector<Sentence> sentences = Run(SearchAt(endSymbols), *model, input, padding, output);
    const int shape[] = {input.dimSize[0], 1};
    InitTensor(&score, 2, shape, nts::X_FLOAT, -1);
    for (size_t i = 0; i < sentences.size(); ++i) static_cast<float*>(score.data)[i] = sentences[i].score;
}

GreedySearch::GreedySearch() : endSymbols(nullptr) {}

GreedySearch::~GreedySearch() { delete SearchAt(endSymbols); }

void GreedySearch::Init(NMTConfig& config) { Renew(endSymbols, config, 1); }

void GreedySearch::Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** outputs) {
    Run(SearchAt(endSymbols), *model, input, padding, outputs);
}

}  // namespace nmt
