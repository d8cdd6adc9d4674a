// Lists of words on their way into the library, and hypotheses on their way out.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/c_beam_search.h>

#include <type_traits>
#include <utility>
#include <vector>

#include "arguments.h"

namespace kbest::capi {

// A list of words, or of lists, as nested vectors.
template <class List>
auto Copy(const Arguments& arguments, const List& list, const char* name) {
    if constexpr (std::is_integral_v<List>) {
        return list;
    } else {
        std::vector<decltype(Copy(arguments, *list.items, name))> copy;
        if (list.items == nullptr && list.count > 0)
            arguments.Fail(name, " has a list of ", list.count, " items at NULL");
        for (std::size_t i = 0; i < list.count; ++i) copy.push_back(Copy(arguments, list.items[i], name));
        return copy;
    }
}

// An array with an entry for each sentence. Null gives an empty vector.
template <class Entry>
auto CopyEach(const Arguments& arguments, const Entry* array, std::int64_t sentences, const char* name) {
    std::vector<decltype(Copy(arguments, *array, name))> copy;
    for (std::int64_t i = 0; array != nullptr && i < sentences; ++i)
        copy.push_back(Copy(arguments, array[i], name));
    return copy;
}

// Keeps some sentences' hypotheses, and the C structs that point into them. A move leaves those in place.
class LentHypotheses {
public:
    LentHypotheses() = default;
    LentHypotheses(LentHypotheses&&) = default;
    LentHypotheses& operator=(LentHypotheses&&) = default;

    explicit LentHypotheses(std::vector<std::vector<Hypothesis>> found) : found_(std::move(found)) {
        for (const std::vector<Hypothesis>& list : found_) {
            std::vector<kbest_hypothesis>& own = hypotheses_.emplace_back();
            for (const Hypothesis& one : list) {
                own.push_back({.words = {one.words.data(), one.words.size()},
                               .word_scores = one.wordScores.data(),
                               .log_prob = one.logProb,
                               .score = one.score,
                               .has_end_word = one.hasEndWord ? 1 : 0,
                               .reserved = 0});
            }
            lists_.push_back({own.data(), own.size()});
        }
    }

    // One for each sentence.
    const kbest_hypotheses* Lists() const { return lists_.data(); }

private:
    std::vector<std::vector<Hypothesis>> found_;
    std::vector<std::vector<kbest_hypothesis>> hypotheses_;
    std::vector<kbest_hypotheses> lists_;
};

}  // namespace kbest::capi
