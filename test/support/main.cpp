// GoogleTest's main, plus --exit-77-on-skip, so that ctest never shows a suite with a skipped case as passed.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

int main(int argc, char** argv) {
    testing::InitGoogleMock(&argc, argv);
    const bool reportSkips = argc > 1 && std::string_view(argv[1]) == "--exit-77-on-skip";
    const int status = RUN_ALL_TESTS();
    const bool skipped = testing::UnitTest::GetInstance()->skipped_test_count() > 0;
    return status == 0 && skipped && reportSkips ? 77 : status;
}
