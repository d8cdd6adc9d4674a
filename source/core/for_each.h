// Stages that work position by position, with one body for both devices.
#pragma once

#include <kbest/loop.h>

#include <algorithm>
#include <cstdint>

#include "core/math/integer.h"
#include "core/stages.h"
#include "core/threads.h"

namespace kbest::core {

using detail::Loop;
using detail::Steps;

inline constexpr std::int64_t kLongestRun = 4096;
// A light pass over fewer items is not worth waking threads for.
inline constexpr std::int64_t kMinThreadItems = 1 << 15;

// On the host's threads, calls run(at, length) for runs of up to kLongestRun positions along the fastest
// axis, which together cover the loop. `run` must not throw.
template <class Run>
void ForEachRun(const Loop& loop, const Run& run) {
    const std::int64_t size = loop.axes[0].size;
    const std::int64_t runsPerLine = math::CeilDiv(size, kLongestRun);
    const std::int64_t runs = loop.count / size * runsPerLine;
    ParallelFor(loop.count >= 2 * kMinThreadItems ? CpuThreads() : 1, runs, [&](std::int64_t i) {
        const std::int64_t start = i % runsPerLine * kLongestRun;
        run(loop.Locate(i / runsPerLine * size + start), std::min(kLongestRun, size - start));
    });
}

// A .cu file must instantiate this for each body: see for_each.cuh.
template <class Body>
void LaunchForEach(const Loop& loop, const Body& body, CUstream_st* stream);

// Calls body(at) for each position of the loop.
template <class Body>
void ForEach(const Stages& stages, const Loop& loop, const Body& body) {
    const auto run = [&](Steps at, std::int64_t length) {
        for (std::int64_t i = 0; i < length; ++i, at = at + loop.axes[0].strides) body(at);
    };
    stages.Do([&] { ForEachRun(loop, run); }, [&] { LaunchForEach(loop, body, stages.GpuStream()); });
}

template <class Step>
struct ByItem {
    Step step;

    KBEST_HOST_DEVICE void operator()(const Steps& at) const { step(at.row, at.first); }
};

// Calls step(row, i) for each item of `places`.
template <class Step>
void ForEach(const Stages& stages, const Table& places, const Step& step) {
    if (!stages.IsRunning() || places.RowCount() == 0 || places.length == 0) return;
    Loop loop;
    loop.Add(places.length, {.first = 1, .output = 1});
    loop.Add(places.RowCount(), {.output = places.length, .row = 1});
    ForEach(stages, loop, ByItem<Step>{step});
}

}  // namespace kbest::core
