// How the sieve guesses a bound from a sample of a row.
//
// A sample holds a random number of the row's best k, and a bound is too high if those alone make its quorum.
// So each quorum goes with a sample of the size at which that happens to one row in a million. A larger
// sample costs more to read, and gives a bound that fewer items reach.
#pragma once

#include "select/cuda/sizes.h"

namespace kbest::topk {

struct Guess {
    select::Quorum quorum;
    double winners;  // of the best k in the sample, on average
    double usual;    // items that reach the bound, over k: the median
    double most;     // and what one row in a million exceeds
};

inline constexpr Guess kGuesses[] = {
    {{0, 4, 1}, 0.075, 52, 302},    {{0, 6, 1}, 0.339, 18.2, 82},   {{0, 8, 1}, 0.816, 10.6, 40.7},
    {{0, 12, 1}, 2.36, 6.06, 19.2}, {{0, 16, 1}, 4.70, 4.52, 12.7}, {{1, 12, 2}, 9.87, 3.39, 9.39},
    {{2, 12, 3}, 24.9, 2.50, 5.40}, {{3, 16, 5}, 100, 1.76, 2.91},  {{4, 16, 9}, 231, 1.50, 2.16},
    {{5, 16, 17}, 517, 1.32, 1.72}, {{5, 22, 17}, 897, 1.28, 1.61},
};

}  // namespace kbest::topk
