// How Python writes the options and results that BeamSearch and Translator share.
#pragma once

#include <kbest/beam_search.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <vector>

#include "fields.h"

namespace kbest::python {

// An option that is one list for all sentences, or a list of those. At most one of the two has items.
template <class T>
struct AllOrEach {
    T all;
    std::vector<T> each;

    // A list for each of so many sentences, or none at all.
    [[nodiscard]] std::vector<T> ForEach(std::int64_t sentences) const {
        return all.empty() ? each : std::vector<T>(sentences, all);
    }
};

inline bool IsList(nb::handle value) {
    return nb::hasattr(value, "__iter__") && !nb::getattr(value, "ndim", nb::none()).equal(nb::int_(0));
}

// Whether it is a list for each sentence shows in how deep its first token lies.
template <class T>
Kind<AllOrEach<T>> AllOrEachKind() {
    const auto read = [](Call& call, nb::handle value, const char* name) -> AllOrEach<T> {
        if (value.is_none()) return {};
        nb::list items;
        bool isEach = false;
        for (const nb::handle item : call.Items(value, name)) {
            if constexpr (std::is_same_v<T, Words>) {
                items.append(item);
                isEach |= IsList(item);
            } else {
                const nb::list inner = call.Items(item, name, 1);
                const bool isFirst = items.size() == 0;
                items.append(inner);
                if (isFirst || isEach) isEach = inner.size() == 0 || IsList(inner[0]);
            }
        }
        if (isEach) return {{}, call.Nested<std::vector<T>>(items, name)};
        return {call.Nested<T>(items, name), {}};
    };
    return {ListAnnotation<T>() + " | " + ListAnnotation<std::vector<T>>(), read,
            [](const AllOrEach<T>&) { return nb::make_tuple(); }};
}

inline Kind<StopRule> StopRuleKind() {
    return ChoiceKind<StopRule>({"exact", "current_length", "list_full"});
}

// Each is a tuple of the fields of kbest.Hypothesis.
inline nb::list ToList(const std::vector<Hypothesis>& found) {
    nb::list list;
    for (const Hypothesis& one : found)
        list.append(nb::make_tuple(one.words, one.score, one.logProb, one.wordScores, one.hasEndWord));
    return list;
}

// For kbest.hf: each sentence's hypotheses as tuples of their tokens, score and, if wanted, beams.
inline nb::list ToTraces(const std::vector<Hypothesis>& found, bool withBeams) {
    nb::list list;
    for (const Hypothesis& one : found)
        list.append(nb::make_tuple(one.words, one.score, withBeams ? one.beams : std::vector<int>()));
    return list;
}

}  // namespace kbest::python
