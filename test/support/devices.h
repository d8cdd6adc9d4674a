// Runs one test body on the CPU and on a GPU:
//
//     using CopyTest = kbest::test::DeviceTest;  // or a class derived from it
//     KBEST_TEST_ON_ALL_DEVICES(CopyTest);
//     TEST_P(CopyTest, KeepsTheBits) { ... devID ... }
#pragma once

#include <gtest/gtest.h>

namespace kbest::test {

bool HasGpu();

// Whether KBEST_REQUIRE_GPU=1.
bool GpuIsRequired();

}  // namespace kbest::test

// Leaves a test or a SetUp when there is no GPU: as a skip, or as a failure if one is required.
// ctest shows a whole suite as skipped if one case is, so give such tests a suite of their own.
#define KBEST_NEED_GPU()                                                                      \
    do {                                                                                      \
        if (::kbest::test::HasGpu()) break;                                                   \
        if (::kbest::test::GpuIsRequired()) FAIL() << "no GPU, and KBEST_REQUIRE_GPU is set"; \
        GTEST_SKIP() << "no GPU";                                                             \
    } while (false)

// Makes the suites Cpu/<Suite> and Gpu/<Suite>.
#define KBEST_TEST_ON_ALL_DEVICES(Suite)                         \
    INSTANTIATE_TEST_SUITE_P(Cpu, Suite, ::testing::Values(-1)); \
    INSTANTIATE_TEST_SUITE_P(Gpu, Suite, ::testing::Values(0))

namespace kbest::test {

class DeviceTest : public ::testing::TestWithParam<int> {
public:
    const int devID = GetParam();

protected:
    void SetUp() override {
        if (devID >= 0) KBEST_NEED_GPU();
    }
};

}  // namespace kbest::test
