// What NiuTrans.NMT's model computes when it translates, in float64, with no cache and no kbest.
#pragma once

#include <vector>

#include "Model.h"

namespace nmt {

// The next word's log-probabilities after the start word and `words`. The model is in float32, on the host.
std::vector<double> LogProbsOf(const NMTModel& model, const std::vector<int>& source, std::vector<int> words);

}  // namespace nmt
