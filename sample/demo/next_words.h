// The demo: the best next words at each step of a recorded translation.
#pragma once

#include <iosfwd>

#include "demo/recording.h"

namespace kbest::demo {

// Selects on device `devID`, and prints each word with its probability.
void ShowNextWords(const Recording& recording, int devID, std::ostream& out);

}  // namespace kbest::demo
