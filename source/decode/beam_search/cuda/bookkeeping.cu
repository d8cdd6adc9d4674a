// The kernels of a search's jobs.
#include "core/for_each.cuh"
#include "core/team.cuh"
#include "decode/beam_search/jobs.h"
#include "decode/beam_search/live_words.h"

using namespace kbest::search;

KBEST_TEAM_KERNEL(StartAll);
KBEST_TEAM_KERNEL(Parcel<kLargeParcel>);
KBEST_TEAM_KERNEL(StartOne);
KBEST_TEAM_KERNEL(FillOwnMasks);
KBEST_TEAM_KERNEL(PlaceSentences);
KBEST_TEAM_KERNEL(AdjustBeams);
KBEST_TEAM_KERNEL(AdvanceBeams);
KBEST_TEAM_KERNEL(WriteLiveWords);
KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<CopyBias>);
