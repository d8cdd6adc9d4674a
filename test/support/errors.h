// Expectations about the InvalidArgument that an operator's call throws.
#pragma once

#include <gmock/gmock.h>
#include <kbest/error.h>

#include <functional>
#include <string>

namespace kbest::test {

// Its message.
inline std::string ErrorOf(const std::function<void()>& call) {
    try {
        call();
    } catch (const InvalidArgument& error) {
        return error.what();
    }
    return "no error";
}

inline void ExpectError(const std::function<void()>& call, const std::string& part) {
    EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr(part)));
}

inline void ExpectInvalid(const std::function<void()>& call, const std::string& start,
                          const std::string& part = "") {
    EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(
                          testing::AllOf(testing::StartsWith(start), testing::HasSubstr(part))));
}

}  // namespace kbest::test
