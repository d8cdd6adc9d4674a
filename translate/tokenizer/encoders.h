// The two ways in which Transformers turns text into tokens. SentencePiece does the segmenting in both.
#pragma once

#include <kbest/tokenizer.h>

#include <string>

#include "tokenizer/vocabulary.h"

namespace kbest::translate {

// For Marian and M2M100: the model runs as it is, and its pieces are looked up in the vocabulary.
Tokenizer::Side MakeSentencePieceEncoder(const PieceModel& model, const Vocabulary& vocabulary,
                                         const std::string& file);

// What becomes of the spaces in a normalised text.
enum class Spaces {
    SplitAtAny,  // white space of any kind only separates words
    Trimmed,     // a run of spaces is one, and white space at the end is dropped
    Kept,        // a run of spaces is one if there is a table, and one at the end is a token
};

struct WordForm {
    bool isBpe = false;  // or else a unigram model
    Spaces spaces = Spaces::SplitAtAny;
};

// For the families that Transformers runs on the `tokenizers` library: the text is normalised by `table`,
// and each of its words is segmented by the vocabulary's own pieces.
Tokenizer::Side MakeWordEncoder(const Vocabulary& vocabulary, std::string_view table, WordForm form,
                                const std::string& file);

}  // namespace kbest::translate
