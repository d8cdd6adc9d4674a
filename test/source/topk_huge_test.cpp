// Offsets beyond 32 bits, in a tensor of 8.8 GB.
#include <kbest/kbest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "support/devices.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

constexpr std::int64_t kRows = 4400;
constexpr std::int64_t kN = 500000;
constexpr std::size_t kBytes = kRows * kN * sizeof(float);

// Null if there is no room.
std::shared_ptr<void> AllocZeros(int devID) {
    if (devID >= 0) {
        try {
            std::shared_ptr<void> memory(XMemAlloc(devID, kBytes), [devID](void* p) { XMemFree(devID, p); });
            XMemSet(devID, memory.get(), 0, kBytes);
            return memory;
        } catch (const OutOfMemory&) {
            return nullptr;
        }
    }
    // Pages that are only read cost nothing on Linux, but some sandboxes back them all.
    if (static_cast<std::size_t>(sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE)) < kBytes * 5 / 4)
        return nullptr;
    void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, kBytes, MADV_NOHUGEPAGE);
    return {memory, [](void* p) { munmap(p, kBytes); }};
}

using TopKHugeTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(TopKHugeTest);

TEST_P(TopKHugeTest, FindsEachRowsOnlyOne) {
    const std::shared_ptr<void> memory = AllocZeros(devID);
    if (memory == nullptr) GTEST_SKIP() << "no room for " << kBytes << " bytes";
    const XTensor a = WrapTensor(memory.get(), {kRows, kN}, X_FLOAT, devID);
    WrapStrided(static_cast<float*>(memory.get()) + kN - 1, {kRows}, {kN - 1}, X_FLOAT, devID)
        .SetDataFixed(1);

    const auto expectRowsAtStep = [&](std::int64_t step, TopKAlgorithm family) {
        std::vector<int> answer;
        for (std::int64_t row = 0; row < kRows; row += step)
            answer.insert(answer.end(), {static_cast<int>(kN - 1 - row), 0});
        const XTensor rows = SliceView(a, 0, 0, kRows, step);
        EXPECT_EQ(TopK(rows, 1, 2, {.algorithm = family}).index.ToVector<int>(), answer)
            << TopKAlgorithmName(family);
    };
    for (const TopKAlgorithm family : FamiliesThatFit(devID, X_FLOAT, 2)) {
        expectRowsAtStep(kRows - 1, family);  // two rows, at a stride beyond 2^31
        if (devID >= 0 || family == TopKAlgorithm::Auto) expectRowsAtStep(1, family);
    }
}

}  // namespace
}  // namespace kbest::test
