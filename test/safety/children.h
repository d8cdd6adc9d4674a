// Checks that run in a child process.
#pragma once

#include <gtest/gtest.h>
#include <kbest/error.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

namespace kbest::test::safety {

// Runs `check` in a forked child. An alarm ends a child that hangs.
inline bool HoldsInAChild(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        try {
            std::_Exit(check() ? 0 : 1);
        } catch (const Error& error) {
            std::fprintf(stderr, "%s\n", error.what());
            std::_Exit(1);
        }
    }
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

// Runs `body` in a new copy of this program, which must end normally, having written `text` to stderr.
inline void ExpectChildSays(const char* text, const std::function<void()>& body) {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT((body(), std::exit(0)), testing::ExitedWithCode(0), text);
}

}  // namespace kbest::test::safety
