#include "search/results.h"

#include <kbest/memory.h>

#include <algorithm>

namespace kbest::search {
namespace {

template <class T>
std::vector<T> Download(const Setup& setup, const T* items, std::int64_t count) {
    std::vector<T> host(static_cast<std::size_t>(count));
    XMemCopy(host.data(), -1, items, setup.devID, host.size() * sizeof(T), setup.options.context.stream);
    return host;
}

Hypothesis Trace(const State& state, const std::vector<Link>& links, int sentence, const Ending& ending) {
    Hypothesis hypothesis{.words = std::vector<std::int64_t>(ending.length),
                          .wordScores = std::vector<float>(ending.length),
                          .logProb = ending.last.logProb,
                          .score = ending.score};
    Link link = ending.last;
    for (int before = ending.length - 1; before >= 0; --before) {
        const Link parent = before > 0 ? links[state.LinksAt(before, sentence) + link.parent] : Link{};
        hypothesis.words[before] = link.word;
        hypothesis.wordScores[before] = link.logProb - parent.logProb;
        link = parent;
    }
    return hypothesis;
}

}  // namespace

bool ReadIsDone(const Setup& setup, const State& state) {
    const bool isDone = Download(setup, state.allDone, 1)[0] != 0;
    setup.options.context.Synchronize();
    return isDone;
}

std::vector<std::vector<Hypothesis>> ReadResults(const Setup& setup, const State& state) {
    setup.options.context.Synchronize();
    const std::vector<int> counts = Download(setup, state.bestCounts, state.sentences);
    const std::vector<Ending> best = Download(setup, state.best, std::int64_t{state.sentences} * state.nBest);
    int longest = 1;
    for (const int steps : Download(setup, state.steps, state.sentences)) longest = std::max(longest, steps);
    const std::vector<Link> links = Download(setup, state.links, state.LinksAt(longest, 0));

    const std::vector<std::int64_t>& endWords = setup.options.endWords;
    std::vector<std::vector<Hypothesis>> results(counts.size());
    for (int sentence = 0; sentence < state.sentences; ++sentence) {
        for (int rank = 0; rank < counts[sentence]; ++rank) {
            const Ending& ending = best[std::int64_t{sentence} * state.nBest + rank];
            Hypothesis& hypothesis = results[sentence].emplace_back(Trace(state, links, sentence, ending));
            hypothesis.hasEndWord = std::ranges::find(endWords, ending.last.word) != endWords.end();
        }
    }
    return results;
}

}  // namespace kbest::search
