// Which cuBLAS is opened, with the stand-in of AddStandIns.cmake.
#if KBEST_WITH_CUDA
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <kbest/error.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "blas/cublas.h"

namespace kbest::test {
namespace {

TEST(CublasTest, UsesTheCopyOfTheOtherVersionThatAFrameworkHasLoaded) {
    const std::string file = MakeMessage("libcublas.so.", CUDART_VERSION / 1000 == 12 ? 13 : 12);
    const auto loadAndOpen = [&] {
        unsetenv("KBEST_CUBLAS");
        dlopen((KBEST_STAND_INS "/" + file).c_str(), RTLD_LAZY);
        std::fprintf(stderr, "opened %s", blas::Cublas("Project").library.File().c_str());
        std::_Exit(0);
    };
    // A process opens the library once, so the case starts a new one.
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT(loadAndOpen(), testing::ExitedWithCode(0), "opened " + file);
}

}  // namespace
}  // namespace kbest::test
#endif
