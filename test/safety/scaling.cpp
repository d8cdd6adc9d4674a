// Reports each operator's time and scratch at a usual size, with ten times the rows, and with rows ten times
// as long.
#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

#include "safety/checks.h"
#include "safety/operators.h"

namespace kbest::test::safety {
namespace {

struct Family {
    std::string_view only;  // empty for every operator that is no variant
    InputShape shape;
};

constexpr Family kFamilies[] = {
    {"", {.batch = 64, .beams = 4, .n = 32128, .k = 8}},
    {"TopK heap", {.batch = 16384, .beams = 4, .n = 64, .k = 8}},
    {"TopK heap", {.batch = 2048, .beams = 4, .n = 2048, .k = 8, .isStrided = true}},
    {"TopK radix", {.batch = 16, .beams = 4, .n = 131072, .k = 1000}},
    {"TopK sort", {.batch = 4, .beams = 4, .n = 524288, .k = 16384}},
};

struct Cost {
    double seconds;
    std::size_t scratchBytes;
};

// The least time of a few warm calls, each awaited.
Cost Measure(const Operator& op, const Inputs& inputs) {
    XMem pool(inputs.x.devID, FREE_ON_THE_FLY);
    pool.SetCap(MTYPE{1} << 50);  // a capped pool does not round sizes up
    const Context context{.mem = &pool};
    Cost cost{1e9, 0};
    for (int call = 0; call < 4; ++call) {
        const Stopwatch stopwatch;
        const Outputs outputs = op.run(inputs, context);
        context.Synchronize();
        cost = {std::min(cost.seconds, stopwatch.Seconds()),
                pool.GetStats().peakUsedBytes - pool.GetStats().usedBytes};
    }
    return cost;
}

}  // namespace

// Times are only reported. It fails if scratch grows faster than the input, beyond a fixed allowance.
bool CheckScaling(int devID, Settings& settings) {
    constexpr std::size_t kAllowance = 4 << 20;
    settings.RefuseOthers();
    bool isProportional = true;
    for (const auto& [only, usual] : kFamilies) {
        std::array shapes = {usual, usual, usual};
        shapes[1].batch *= 10;
        shapes[2].n *= 10;
        XMem pool(devID, FREE_ON_THE_FLY);
        const Inputs inputs[] = {
            {shapes[0], devID, &pool}, {shapes[1], devID, &pool}, {shapes[2], devID, &pool}};
        std::printf("%s\n  %-22s %10s %9s %9s | %11s %10s %10s\n", usual.ToString().c_str(), "", "us",
                    "10 x rows", "10 x n", "scratch KiB", "10 x rows", "10 x n");
        for (const Operator& op : OperatorsFor(usual.type)) {
            if (only.empty() ? op.Is(Operator::kVariant) : only != op.name) continue;
            const Cost one = Measure(op, inputs[0]);
            const Cost rows = Measure(op, inputs[1]);
            const Cost length = Measure(op, inputs[2]);
            const bool fits =
                std::max(rows.scratchBytes, length.scratchBytes) <= 10 * (one.scratchBytes + kAllowance);
            std::printf("  %-22s %10.1f %8.1fx %8.1fx | %11zu %10zu %10zu%s\n", op.name, 1e6 * one.seconds,
                        rows.seconds / one.seconds, length.seconds / one.seconds, one.scratchBytes >> 10,
                        rows.scratchBytes >> 10, length.scratchBytes >> 10, fits ? "" : "  TOO MUCH");
            isProportional &= fits;
        }
    }
    return isProportional;
}

}  // namespace kbest::test::safety
