#include <gmock/gmock.h>

#include "support/files.h"

namespace kbest::test {
namespace {

TEST(Readme, ShowsTheExampleThatTheBuildCompiles) {
    EXPECT_THAT(ReadFile(SourceDir() / "README.md"),
                testing::HasSubstr("```cpp\n" + ReadFile(SourceDir() / "sample/example.cpp") + "```\n"));
}

}  // namespace
}  // namespace kbest::test
