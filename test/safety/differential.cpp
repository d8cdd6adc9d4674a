// Runs seeded cases on several threads, with an equal share for each vector target.
#include "core/vector_targets.h"

#include <hwy/targets.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <limits>
#include <thread>
#include <vector>

#include "safety/checks.h"
#include "safety/random_case.h"
#include "select/paths.h"

namespace kbest::test::safety {
namespace {

using select::Path;

constexpr std::pair<Path, const char*> kPathNames[] = {
    {Path::CpuListFull, "a full list shrank"},
    {Path::CpuGroupsResumed, "the best groups overflowed the list"},
    {Path::CpuBoundFromFront, "a falling row took a bound from its front"},
    {Path::CpuBoundFromEnd, "rising groups took a bound from their end"},
    {Path::CpuChunkCarriesBound, "a bound passed to the next chunk"},
    {Path::CpuRowClosed, "a row closed on the greatest key"},
    {Path::CpuWrongSideGuessed, "quickselect guessed the wrong side"},
    {Path::CpuPoorPivots, "radix select took over from poor pivots"},
    {Path::CpuTiedRunSortedAgain, "a run with tied top bits was sorted again"},
    {Path::CpuMixedSigns, "mixed signs took a second pass"},
    {Path::CpuNegativeNan, "a negative NaN took a pass over keys"},
    {Path::CpuValuesWrittenAgain, "values with a zero or a NaN were written again"},
    {Path::CpuPiecesMerged, "pieces of a row were merged"},
    {Path::GpuBisectionGaveUp, "the bound's bisection gave up"},
    {Path::GpuBufferOverflowed, "the candidate buffer overflowed"},
    {Path::GpuTieGuessAccepted, "a guess among ties was accepted"},
    {Path::GpuTieGuessTooLow, "a guess among ties kept too few"},
    {Path::GpuTieGuessTooHigh, "a guess among ties kept too many"},
    {Path::GpuNarrowedAgain, "a window was narrowed again"},
    {Path::GpuNarrowedOverIndices, "a window was narrowed over indices"},
    {Path::GpuCollectedExactly, "the last few items were ranked"},
    {Path::GpuBinsEvenedOut, "full bins were evened out"},
    {Path::GpuBinsCrowded, "crowded bins fell back to the merge sort"},
    {Path::GpuBoundCutTies, "a bound from parts cut through ties"},
    {Path::GpuHeapBoundRaised, "a heap's sampled bound was raised"},
    {Path::GpuHeapStripeClosed, "a heap closed on the greatest key"},
    {Path::GpuGridCountsJoined, "the last block joined a row's counts"},
    {Path::GpuGridCountedAgain, "the grid counted again"},
    {Path::GpuGridUndecidedRanked, "the grid ranked undecided items"},
    {Path::GpuScratchReusedByBatch, "a later batch reused the scratch"},
};
static_assert(std::size(kPathNames) == select::kPathCount);

// Returns whether each path of the device was taken.
bool ReportPaths(int devID) {
    const select::PathCounts counts = select::ReadPathCounts(devID >= 0).value();
    bool allTaken = true;
    for (const auto& [path, name] : kPathNames) {
        if ((path > Path::CpuPiecesMerged) != (devID >= 0)) continue;
        const unsigned long long count = counts[static_cast<std::size_t>(path)];
        std::printf("%12llu  %s%s\n", count, name, count == 0 ? ": NEVER" : "");
        allTaken &= count > 0;
    }
    return allTaken;
}

struct Share {
    int devID;
    std::int64_t seed;
    std::int64_t first;
    std::int64_t cases;
    std::int64_t mostElements;
    double seconds;
    std::int64_t threads;
    std::string target;  // empty on a GPU
};

// Returns the number of cases that ran, or nothing after a failure.
std::optional<std::int64_t> RunShare(const Share& share) {
    const Stopwatch stopwatch;
    std::atomic<std::int64_t> taken = 0;
    std::atomic<std::int64_t> elements = 0;
    std::atomic<bool> failed = false;
    const auto work = [&] {
        while (!failed && stopwatch.Seconds() < share.seconds) {
            const std::int64_t place = taken++;
            if (place >= share.cases) return;
            const CaseResult result =
                RunRandomCase(share.devID, share.seed, share.first + place, share.mostElements);
            elements += result.elements;
            if (result.failure.empty()) continue;
            failed = true;
            std::puts(MakeMessage(result.description, "\n  ", result.failure,
                                  "\n  replay: kbest_check differential cases=1 seed=", share.seed, " first=",
                                  share.first + place, " most=", share.mostElements, " device=", share.devID,
                                  share.target.empty() ? "" : " target=", share.target)
                          .c_str());
        }
    };
    {
        std::vector<std::jthread> threads(share.threads);
        for (std::jthread& thread : threads) thread = std::jthread(work);
    }
    if (failed) return std::nullopt;
    const std::int64_t cases = std::min(taken.load(), share.cases);
    std::printf("%-8s %" PRId64 " cases, %" PRId64 " elements, %.1f s, no mismatch\n",
                share.target.empty() ? "GPU" : share.target.c_str(), cases, elements.load(),
                stopwatch.Seconds());
    return cases;
}

// A GPU has the one target 0.
std::vector<std::int64_t> TargetsNamed(int devID, const std::string& name) {
    std::vector<std::int64_t> targets =
        devID >= 0 ? std::vector<std::int64_t>{0} : hwy::SupportedAndGeneratedTargets();
    std::erase_if(targets,
                  [&](std::int64_t target) { return !name.empty() && name != hwy::TargetName(target); });
    if (targets.empty()) throw InvalidArgument("this device has no vector target " + name);
    return targets;
}

}  // namespace

bool CheckDifferential(int devID, Settings& settings) {
    constexpr std::int64_t kNoLimit = std::numeric_limits<std::int32_t>::max();
    const std::int64_t seconds = settings.Number("seconds", kNoLimit);
    const std::int64_t cases = settings.Number("cases", seconds == kNoLimit ? 3000 : kNoLimit);
    const std::vector<std::int64_t> targets = TargetsNamed(devID, settings.Text("target"));
    Share share{.devID = devID,
                .seed = settings.Number("seed", 1),
                .first = settings.Number("first", 0),
                .cases = (cases + std::ssize(targets) - 1) / std::ssize(targets),
                .mostElements = std::max<std::int64_t>(1, settings.Number("most", 1 << 24)),
                .seconds = static_cast<double>(seconds) / static_cast<double>(targets.size()),
                .threads = settings.Number("threads", 1),
                .target = ""};
    const bool needsPaths = settings.Number("paths", 0) != 0;
    settings.RefuseOthers();
    if (needsPaths && !select::ReadPathCounts(false))
        throw InvalidArgument("paths=1 needs a build with -DKBEST_COUNT_PATHS=ON");

    std::int64_t total = 0;
    for (const std::int64_t target : targets) {
        hwy::SetSupportedTargetsForTest(target);
        share.target = devID >= 0 ? "" : hwy::TargetName(target);
        const std::optional<std::int64_t> done = RunShare(share);
        if (!done) return false;
        share.first += *done;
        total += *done;
    }
    std::printf("%" PRId64 " cases in all\n", total);
    return total > 0 && (!needsPaths || ReportPaths(devID));
}

}  // namespace kbest::test::safety
