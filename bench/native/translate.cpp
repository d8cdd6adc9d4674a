// Times Translator's calls on tokens from C++, for `bench/run translations`.
//
//     kbest_bench_translate FOLDER DEVICE TYPE THREADS
//
// Each line of the input is one call, as the whole numbers that ReadCall takes. Each line of the output has
// that call's seconds on the wall clock and of processor time, and the length of each sentence's best
// hypothesis.
#include <kbest/translator.h>

#include <chrono>
#include <ctime>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace {

using kbest::Phrase;

struct Call {
    std::vector<Phrase> sources;
    std::vector<Phrase> targets;  // to score. With none, the call searches
    kbest::TranslateOptions options;
};

void Read(std::istream& in, std::int64_t& number) { in >> number; }

// A list is its size and then its items.
template <class Item>
void Read(std::istream& in, std::vector<Item>& list) {
    std::size_t size = 0;
    in >> size;
    list.resize(size);
    for (Item& item : list) Read(in, item);
}

// Mirrored in ways_in.py.
Call ReadCall(const std::string& line) {
    std::istringstream in(line);
    in.exceptions(std::ios::failbit);
    Call call;
    kbest::TranslateOptions& options = call.options;
    std::int64_t topK = 0;
    in >> options.beams.emplace() >> options.maxLength.emplace() >> topK;
    options.minLength = options.maxLength;
    if (topK > 0) {
        options.sample = true;
        options.topK = topK;
    }
    Read(in, call.sources);
    Read(in, options.prefixes);
    Read(in, options.requiredPhrases);
    Read(in, call.targets);
    return call;
}

void Time(const kbest::Translator& translator, const Call& call) {
    const std::clock_t used = std::clock();
    const auto start = std::chrono::steady_clock::now();
    const std::vector<kbest::Generated> results = call.targets.empty()
                                                      ? translator.TranslateTokens(call.sources, call.options)
                                                      : translator.ScoreTokens(call.sources, call.targets);
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    std::cout << wall.count() << ' ' << static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC;
    for (const kbest::Generated& result : results)
        std::cout << ' ' << (result.hypotheses.empty() ? 0 : result.hypotheses[0].words.size());
    std::cout << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 5) {
        std::cerr << "Usage: kbest_bench_translate FOLDER DEVICE TYPE THREADS < CALLS\n";
        return 2;
    }
    const kbest::Translator translator(
        argv[1], {.device = argv[2], .computeType = argv[3], .threads = std::stoi(argv[4])});
    for (std::string line; std::getline(std::cin, line);) {
        // An empty line is answered with one, which tells the caller that the model is loaded.
        if (line.empty()) {
            std::cout << '\n' << std::flush;
        } else {
            Time(translator, ReadCall(line));
        }
    }
} catch (const std::exception& error) {
    std::cerr << "kbest_bench_translate: " << error.what() << '\n';
    return 1;
}
