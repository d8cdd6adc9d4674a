// NiuTrans.NMT's Translator, which here gives kbest many of the toolkit's batches at once, so that a sentence
// starts as soon as another has ended. It is C++11, and is compiled into the toolkit in place of
// nmt/translate/Translator.cpp, as niutrans_nmt_adapter.cpp is. The CMake function
// kbest_replace_niutrans_translator does both.
//
// The toolkit's loader still reads the text and cuts it into batches, since each batch sets its sentences'
// limit of length.
#include <cstdio>
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "niutrans_nmt_search.h"
#include "translate/Translator.h"

namespace nmt {
namespace {

using kbest_adapter::Search;
using kbest_adapter::Sentence;

// Progress is reported after about this many sentences. A call ends with a few nearly empty steps, so it
// must fill a GPU's batch many times over.
const size_t kSentencesPerCall = 4096;

// The loader makes the number of lines even by adding one of its own.
int CountLines(TranslateDataset& loader) {
    return loader.buf->Size() + loader.emptyLines.Size() - (loader.appendEmptyLine ? 1 : 0);
}

std::vector<Sentence> ReadBatches(TranslateDataset& loader, const Search& search) {
    XTensor input = {};
    XTensor padding = {};
    int wordCount = 0;
    IntList lineOfRow;
    XList tensors;
    XList facts;
    tensors.Add(&input);
    tensors.Add(&padding);
    facts.Add(&wordCount);
    facts.Add(&lineOfRow);

    std::vector<Sentence> sentences;
    while (!loader.IsEmpty() && sentences.size() < kSentencesPerCall) {
        loader.GetBatchSimple(&tensors, &facts);
        std::vector<Sentence> batch = search.ReadBatch(input, padding);
        for (int row = 0; row < lineOfRow.Size(); ++row) {
            batch[row].number = lineOfRow[row] + 1;
            if (batch[row].number <= CountLines(loader)) sentences.push_back(std::move(batch[row]));
        }
    }
    return sentences;
}

void Write(const std::vector<std::vector<int>>& lines, Vocab& vocabulary, std::ostream& stream) {
    for (const std::vector<int>& line : lines) {
        for (const int word : line) stream << vocabulary.id2token[word] << ' ';
        stream << '\n';
    }
    stream.flush();
}

}  // namespace

// The toolkit's header has further functions, which only its own Translate calls.
Translator::Translator() : model(nullptr), seacher(nullptr), config(nullptr), outputBuf(nullptr) {}

Translator::~Translator() { delete static_cast<Search*>(seacher); }

void Translator::Init(NMTConfig& myConfig, NMTModel& myModel) {
    model = &myModel;
    config = &myConfig;
    const TranslationConfig& flags = config->translation;
    LOG("translating with kbest %s (beam=%d, lenAlpha=%.2f, maxLenAlpha=%.2f)", kbest_version_string(),
        flags.beamSize, flags.lenAlpha, flags.maxLenAlpha);
    auto* const search = new Search(*config, flags.beamSize);
    delete static_cast<Search*>(seacher);
    seacher = search;
    search->Use(*model);
}

bool Translator::Translate() {
    const Search& search = *static_cast<Search*>(seacher);
    batchLoader.Init(*config, false);
    const std::string path = config->translation.outputFN;
    std::ofstream file;
    if (!path.empty()) file.open(path);
    std::ostream& stream = path.empty() ? std::cout : file;
    const std::string failure = "cannot write the translations to " + (path.empty() ? "the output" : path);
    if (!stream) kbest_adapter::Fail(failure);

    std::vector<std::vector<int>> lines(CountLines(batchLoader));
    int done = batchLoader.emptyLines.Size();
    while (!batchLoader.IsEmpty()) {
        std::vector<Sentence> sentences = ReadBatches(batchLoader, search);
        search.Translate(sentences);
        for (Sentence& sentence : sentences) lines[sentence.number - 1] = std::move(sentence.translation);
        done += static_cast<int>(sentences.size());
        std::fprintf(stderr, "%d/%d\n", done, CountLines(batchLoader));
    }
    Write(lines, batchLoader.tgtVocab, stream);
    if (!stream) kbest_adapter::Fail(failure);
    return true;
}

}  // namespace nmt
