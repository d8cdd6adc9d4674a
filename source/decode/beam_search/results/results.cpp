// Downloads the n-best lists and the backpointers, and traces each hypothesis on the host.
#include <kbest/memory.h>

#include <algorithm>

#include "core/fault_sink.h"
#include "decode/beam_search/results/trail.h"
#include "decode/beam_search/search.h"

namespace kbest::search {
namespace {

template <class T>
std::vector<T> Download(const Setup& setup, const T* items, std::int64_t count) {
    std::vector<T> host(static_cast<std::size_t>(count));
    XMemCopy(host.data(), -1, items, setup.devID, host.size() * sizeof(T), setup.options.context.stream);
    return host;
}

// The first `width` items of each row.
template <class T>
std::vector<T> DownloadRows(const Setup& setup, const T* items, std::int64_t pitch, std::int64_t width,
                            std::int64_t rows) {
    std::vector<T> host(static_cast<std::size_t>(width * rows));
    XMemCopy2D(host.data(), width * sizeof(T), -1, items, pitch * sizeof(T), setup.devID, width * sizeof(T),
               rows, setup.options.context.stream);
    return host;
}

}  // namespace

Hypothesis Trace(const Setup& setup, const Trail& trail, const NBestEntry& ending) {
    Hypothesis hypothesis{.words = std::vector<std::int64_t>(ending.length),
                          .wordScores = std::vector<float>(ending.length),
                          .logProb = ending.last.logProb,
                          .score = ending.score,
                          .beams = std::vector<int>(ending.length)};
    trail.Follow(ending.last, ending.length, 0, [&](int place, const Backpointer& link) {
        hypothesis.words[place] = setup.FullWord(link.word);
        hypothesis.beams[place] = link.parent;
        hypothesis.wordScores[place] = link.logProb - (place > 0 ? trail.At(place, link.parent).logProb : 0);
    });
    hypothesis.hasEndWord =
        ending.length > 0 && std::ranges::binary_search(setup.options.endWords, hypothesis.words.back());
    return hypothesis;
}

Flags ReadFlags(const Search& search, std::optional<std::int64_t> slot) {
    const Setup& setup = search.setup;
    const State& state = search.storage->state;
    const Stream& stream = setup.options.context.stream;
    Flags flags{};
    XMemCopy(&flags, -1, state.flags, setup.devID, sizeof(flags), stream);
    if (flags.mayHaveUnreported == 0) return flags;

    int* const first = state.unreported + slot.value_or(0);
    const std::vector<int> causes = Download(setup, first, slot ? 1 : state.sentences);
    XMemSet(setup.devID, first, 0, causes.size() * sizeof(int), stream);
    if (!slot) XMemSet(setup.devID, &state.flags->mayHaveUnreported, 0, sizeof(int), stream);
    const auto found = std::ranges::find_if(causes, [](int cause) { return cause != 0; });
    if (found == causes.end()) return flags;
    throw core::DecodeFault(
        core::FaultCode(slot.value_or(found - causes.begin()), static_cast<core::Cause>(*found)));
}

std::vector<std::vector<Hypothesis>> ReadResults(Search& search, const char* call,
                                                 std::optional<std::int64_t> slot) {
    const Setup& setup = search.setup;
    const State& state = search.storage->state;
    CheckIsNotCapturing(setup, call);
    const Search::StreamOrder order(search);
    ReadFlags(search, slot);
    const std::int64_t first = slot.value_or(0);
    const std::int64_t count = slot ? 1 : setup.sentences;
    if (count == 0) return {};
    const std::vector<int> counts = Download(setup, state.bestCounts + first, count);
    const std::int64_t most = std::ranges::max(counts);
    const std::vector<NBestEntry> best =
        DownloadRows(setup, state.best + first * state.nBest, state.nBest, most, count);
    int longest = 1;
    for (std::int64_t i = 0; i < count; ++i) {
        for (int rank = 0; rank < counts[i]; ++rank)
            longest = std::max(longest, best[i * most + rank].length);
    }
    const std::int64_t pitch = count * state.beams;
    const std::vector<Backpointer> backpointers =
        DownloadRows(setup, state.backpointers + state.BackpointersAt(1, first), state.BackpointersAt(2, 0),
                     pitch, longest - 1);

    std::vector<std::vector<Hypothesis>> results(count);
    for (std::int64_t i = 0; i < count; ++i) {
        const Backpointer* const own = backpointers.empty() ? nullptr : backpointers.data() + i * state.beams;
        for (int rank = 0; rank < counts[i]; ++rank)
            results[i].push_back(Trace(setup, {own, pitch}, best[i * most + rank]));
    }
    return results;
}

}  // namespace kbest::search
