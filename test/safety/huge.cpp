// Every operator on a tensor whose offsets pass 2^31 and 2^32. Its batch entries repeat, so each must give
// the bits that it gives in a small tensor.
#include <kbest/tensor_view.h>

#include <algorithm>
#include <cstdio>

#include "safety/checks.h"
#include "safety/operators.h"

namespace kbest::test::safety {
namespace {

// Both ends, both sides of every 2^29th element, and an even spread.
std::vector<std::int64_t> EntriesToCompare(const InputShape& shape) {
    std::vector<std::int64_t> entries = {0, shape.batch - 1};
    for (std::int64_t offset = 1 << 29; offset < shape.Elements(); offset += 1 << 29) {
        const std::int64_t entry = offset / (shape.beams * shape.n);
        entries.insert(entries.end(), {entry, std::min(entry + 1, shape.batch - 1)});
    }
    for (std::int64_t entry = 1; entry < shape.batch; entry += shape.batch / 50 + 1) entries.push_back(entry);
    return entries;
}

Contents EntryOf(const Outputs& outputs, std::int64_t batch, std::int64_t entry) {
    std::vector<XTensor> parts;
    for (const XTensor& output : outputs)
        parts.push_back(SelectView(ReshapeView(output, {batch, output.unitNum / batch}), 0, entry));
    return ContentsOf(parts);
}

bool CheckOperator(const Operator& op, const Inputs& huge, const Inputs& small) {
    const Outputs expected = op.run(small, {});
    XMem pool(huge.x.devID, FREE_ON_THE_FLY);  // a new one, so that no output starts with an earlier answer
    const Stopwatch stopwatch;
    const Outputs outputs = op.run(huge, {.mem = &pool});
    Context{}.Synchronize();
    const double seconds = stopwatch.Seconds();

    const std::vector<std::int64_t> entries = EntriesToCompare(huge.shape);
    const auto wrong = std::ranges::count_if(entries, [&](std::int64_t entry) {
        return EntryOf(outputs, huge.shape.batch, entry) !=
               EntryOf(expected, kBatchPeriod, entry % kBatchPeriod);
    });
    std::printf("  %-22s %7.2f s %6.1f GiB  %td of %zu entries wrong\n", op.name, seconds,
                static_cast<double>(pool.GetStats().peakUsedBytes) / (1 << 30), wrong, entries.size());
    return wrong == 0;
}

}  // namespace

bool CheckHuge(int devID, Settings& settings) {
    InputShape shape{.type = X_FLOAT16, .beams = 4, .n = 32003, .k = 8};
    shape.batch =
        std::max(kBatchPeriod, settings.Number("elements", 4'400'000'000) / (shape.beams * shape.n));
    shape.isStrided = settings.Number("strided", 0) != 0;
    const bool withVariants = settings.Number("variants", 1) != 0;
    const std::string only = settings.Text("only");
    settings.RefuseOthers();

    std::puts(MakeMessage(shape.ToString(), ": ", shape.Elements(), " elements").c_str());
    const Inputs huge(shape, devID);
    shape.batch = kBatchPeriod;
    const Inputs small(shape, devID);
    int passed = 0;
    int failed = 0;
    for (const Operator& op : OperatorsFor(shape.type)) {
        if (!std::string(op.name).starts_with(only) || (op.Is(Operator::kVariant) && !withVariants)) continue;
        try {
            ++(CheckOperator(op, huge, small) ? passed : failed);
        } catch (const OutOfMemory& error) {
            std::printf("  %-22s NOT RUN: %s\n", op.name, error.what());
            ++failed;
        }
    }
    return passed > 0 && failed == 0;
}

}  // namespace kbest::test::safety
