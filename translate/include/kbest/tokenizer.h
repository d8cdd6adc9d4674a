// What a Translator needs of a tokeniser.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/export.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace KBEST_EXPORT kbest {

// The functions may be called from many threads at once.
struct Tokenizer {
    // A model may spell its source and its target in different ways.
    struct Side {
        // The tokens of UTF-8 text, and no special ones. Text that looks like a special token stays text.
        std::function<Phrase(std::string_view text)> encode = {};
        std::int64_t unknownToken = -1;  // stands for what the vocabulary cannot spell; -1 if there is none
    };
    Side source = {};
    Side target = {};

    // The text of target tokens. The unknown token becomes U+FFFD, and other special tokens nothing.
    std::function<std::string(const Phrase& tokens)> decode = {};

    // The special tokens around a source. A language's tag among them gives way to that of each call.
    Phrase before = {};
    Phrase after = {};
    // Each language's tag, such as "deu_Latn" or ">>deu<<", with its tokens. Other names are ignored.
    std::map<std::string, Phrase> tags = {};
};

}  // namespace kbest
