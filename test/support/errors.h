// Expectations about the errors that a call throws.
#pragma once

#include <gmock/gmock.h>
#include <kbest/error.h>

#include <functional>
#include <string>

namespace kbest::test {

// The message of the Exception that `call` throws.
template <class Exception = InvalidArgument>
std::string ErrorOf(const std::function<void()>& call) {
    try {
        call();
    } catch (const Exception& error) {
        return error.what();
    }
    return "no error";
}

#define EXPECT_ERROR(Exception, statement, text) \
    EXPECT_THAT(ErrorOf<Exception>([&] { statement; }), ::testing::HasSubstr(text))
#define EXPECT_REFUSED(statement, text) EXPECT_ERROR(InvalidArgument, statement, text)

inline void ExpectError(const std::function<void()>& call, const std::string& part) {
    EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr(part)));
}

inline void ExpectInvalid(const std::function<void()>& call, const std::string& start,
                          const std::string& part = "") {
    EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(
                          testing::AllOf(testing::StartsWith(start), testing::HasSubstr(part))));
}

}  // namespace kbest::test
