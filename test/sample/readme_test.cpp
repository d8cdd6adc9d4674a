#include <gmock/gmock.h>

#include "files.h"

namespace kbest::test {
namespace {

TEST(Readme, ShowsTheExampleThatTheBuildCompiles) {
    EXPECT_THAT(ReadFile(SourceDir() / "README.md"),
                testing::HasSubstr("```cpp\n" + ReadFile(SourceDir() / "sample/example.cpp") + "```\n"));
}

}  // namespace
}  // namespace kbest::test
