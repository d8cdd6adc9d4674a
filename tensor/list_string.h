// Sizes, strides and axes as messages show them.
#pragma once

#include <string>

namespace kbest {

// "4, 8"
template <class List>
std::string JoinList(const List& list) {
    std::string text;
    for (const auto item : list) {
        if (!text.empty()) text += ", ";
        text += std::to_string(item);
    }
    return text;
}

// "[4, 8]"
template <class List>
std::string ListString(const List& list) {
    return '[' + JoinList(list) + ']';
}

}  // namespace kbest
