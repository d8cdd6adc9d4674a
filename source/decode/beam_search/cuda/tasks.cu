// Compiles the kernels of the tasks that a search runs on both devices.
#include "core/for_each.cuh"
#include "core/team.cuh"
#include "decode/beam_search/results/live_words.h"
#include "decode/beam_search/start/tasks.h"
#include "decode/beam_search/step/tasks.h"
#include "decode/beam_search/stepper/tasks.h"

using namespace kbest::search;

KBEST_TEAM_KERNEL(StartAll);
KBEST_TEAM_KERNEL(InlineUpload<kLargestUpload>);
KBEST_TEAM_KERNEL(StartOne);
KBEST_TEAM_KERNEL(StartSome);
KBEST_TEAM_KERNEL(FillOwnMasks);
KBEST_TEAM_KERNEL(PlaceSentences);
KBEST_TEAM_KERNEL(AdjustBeams);
KBEST_TEAM_KERNEL(AdvanceBeams);
KBEST_TEAM_KERNEL(PenaliseRepeats);
KBEST_TEAM_KERNEL(AdvanceAndReport);
KBEST_TEAM_KERNEL(WriteLiveWords);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<CopyBias>);
