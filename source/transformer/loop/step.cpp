#include "transformer/loop/step.h"

#include <kbest/tensor_init.h>

#include <algorithm>
#include <utility>

#include "core/team.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {

StepList::StepList(const Site& site, std::int64_t slots, int beams)
    : site_(site),
      beams_(beams),
      deviceEntries_(MakeTensor({slots, sizeof(StepEntry)}, X_INT8, site.devID, site.context, site.op)) {}

StepEntry StepList::EntryOf(Sentence& sentence, int steps) {
    const auto prompt = UnpaddedPrompt(*sentence.request);
    const int firstPosition = static_cast<int>(prompt.size()) - 1;
    const std::int64_t unplaced = site_.model.spec.decoder.unplacedToken;
    BeamCache& cache = *sentence.cache;
    cache.Reach(firstPosition + steps);
    listedSpan_ = std::max({listedSpan_, firstPosition + steps + 1, sentence.source.count});
    return {
        .cache = cache.FirstBeam(),
        .source = sentence.source,
        .slot = sentence.slot,
        .cachePositions = cache.Positions(),
        .firstPosition = firstPosition,
        .unplacedInPrompt =
            unplaced < 0 ? 0 : static_cast<int>(std::ranges::count(prompt.first(firstPosition), unplaced))};
}

void StepList::Set(Round& round, std::vector<StepEntry> entries) {
    longestSpan_ = std::exchange(listedSpan_, 0);
    if (site_.devID >= 0) longestSpan_ = attention::PlannedSpanFor(longestSpan_);
    if (entries == entries_) return;
    round.Upload(site_, entries, static_cast<StepEntry*>(deviceEntries_.data));
    entries_ = std::move(entries);
}

StepList::Output StepList::Run(core::Stages& stages, const search::Beams& search) const {
    // A team's threads copy the ancestry of this many positions at once.
    constexpr std::int64_t kUsualPositions = 32;
    const ModelSpec& spec = site_.model.spec;
    const std::int64_t rowCount = std::int64_t{Count()} * beams_;
    const BeginStep begin{.entries = static_cast<const StepEntry*>(deviceEntries_.data),
                          .search = search,
                          .beams = beams_,
                          .unplacedToken = static_cast<int>(spec.decoder.unplacedToken),
                          .slots = stages.NewArray<int>(Count()),
                          .tokens = stages.NewArray<int>(rowCount),
                          .positions = stages.NewArray<int>(rowCount),
                          .cacheSpans = stages.NewArray<attention::Span>(rowCount),
                          .sourceSpans = stages.NewArray<attention::Span>(rowCount)};
    core::ForEachTeam(stages, Count(), beams_ * kUsualPositions, begin);

    const Rows rows{.count = rowCount,
                    .tokens = begin.tokens,
                    .positions = begin.positions,
                    .cacheSpans = begin.cacheSpans,
                    .sourceSpans = HasSource(spec) ? begin.sourceSpans : nullptr,
                    .beams = beams_,
                    .longestTarget = longestSpan_,
                    .longestSource = longestSpan_};
    return {RunDecoder(stages, site_.model, rows), begin.slots};
}

}  // namespace kbest::transformer
