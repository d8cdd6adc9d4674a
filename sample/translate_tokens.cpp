// Translates with a Hugging Face model folder. Each line of the input has one sentence's token ids, and gives
// a line with the score and the tokens of its translation. With a file of the tokeniser's pieces, one a line,
// those tokens are shown as text:
//
//     echo 13959 1566 12 2968 10 101 33 479 21 8 200 1234 5 1 |
//         kbest_translate_tokens t5-small sample/demo/t5-small/vocabulary.txt
#include <kbest/translator.h>

#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

std::vector<kbest::Phrase> ReadSources() {
    std::vector<kbest::Phrase> sources;
    for (std::string line; std::getline(std::cin, line);) {
        kbest::Phrase& source = sources.emplace_back();
        std::istringstream tokens(line);
        while (!tokens.eof() && !(tokens >> std::ws).eof()) {
            if (!(tokens >> source.emplace_back()))
                throw std::runtime_error("line " + std::to_string(sources.size()) + " is not a list of ids");
        }
    }
    return sources;
}

// SentencePiece marks the start of a word, which is a space in text.
std::vector<std::string> ReadPieces(const std::string& path) {
    constexpr std::string_view kWordStart = "\u2581";
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot open " + path);
    std::vector<std::string> pieces;
    for (std::string piece; std::getline(file, piece);)
        pieces.push_back(piece.starts_with(kWordStart) ? piece.replace(0, kWordStart.size(), " ") : piece);
    return pieces;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 2 || argc > 3) {
        std::cerr << "Usage: kbest_translate_tokens FOLDER [PIECES] < IDS\n";
        return 2;
    }
    const kbest::Translator translator(argv[1]);
    const std::vector<std::string> pieces = argc == 3 ? ReadPieces(argv[2]) : std::vector<std::string>();

    for (const kbest::Generated& result : translator.TranslateTokens(ReadSources())) {
        if (result.hypotheses.empty()) {
            std::cout << "no translation\n";
            continue;
        }
        const kbest::Hypothesis& best = result.hypotheses[0];
        std::cout << best.score << '\t';
        for (const std::int64_t token : best.words)
            std::cout << (token < std::ssize(pieces) ? pieces[token] : ' ' + std::to_string(token));
        std::cout << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << "kbest_translate_tokens: " << error.what() << '\n';
    return 1;
}
