// Which BLAS library is opened and how it is set up, with the stand-ins of AddStandIns.cmake.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <kbest/blas.h>
#include <kbest/kbest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

#if KBEST_WITH_CUDA
#include "blas/cublas.h"
#endif

namespace kbest::test {
namespace {

template <class T>
T& StandIn(const char* symbol) {
    return *reinterpret_cast<T*>(dlsym(dlopen(KBEST_STAND_INS "/mkl/libmkl_rt.so.3", RTLD_LAZY), symbol));
}

// The right answer is 21.
float Product() {
    float row[] = {1, 2};
    float column[] = {1, 10};
    float product = 0;
    detail::RunCblas({.m = 1,
                      .n = 1,
                      .k = 2,
                      .a = {.data = row, .pitch = 2},
                      .b = {.data = column, .pitch = 1},
                      .c = {.data = &product, .pitch = 1}},
                     "MatrixMul");
    return product;
}

void MultiplyAndReport(void (*setUpHost)()) {
    unsetenv("MKL_THREADING_LAYER");
    setUpHost();
    const float product = Product();
    std::fprintf(stderr, "%g on %d of %d threads, layer %d", product, StandIn<int>("standInThreadsUsed"),
                 StandIn<int()>("MKL_Get_Max_Threads")(), StandIn<int(int)>("MKL_Set_Threading_Layer")(-1));
}

// A process opens each library once, so each case starts a new one, with a stand-in's folder on its path.
void ExpectChildSays(const char* standIn, const char* report, const std::function<void()>& body) {
    const char* found = std::getenv("LD_LIBRARY_PATH");
    const std::string before = found != nullptr ? found : "";
    setenv("LD_LIBRARY_PATH", MakeMessage(KBEST_STAND_INS "/", standIn, ':', before).c_str(), 1);
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT((unsetenv("KBEST_CBLAS"), unsetenv("KBEST_CUBLAS"), body(), std::_Exit(0)),
                testing::ExitedWithCode(0), report);
    setenv("LD_LIBRARY_PATH", before.c_str(), 1);
}

void ExpectReport(const char* report, void (*setUpHost)()) {
    ExpectChildSays("mkl", report, [&] { MultiplyAndReport(setUpHost); });
}

TEST(CblasTest, GivesMklTheGnuLayerIfTheHostChoseNone) {
    ExpectReport("21 on 2 of 2 threads, layer 3", [] {});
}

TEST(CblasTest, KeepsTheLayerThatTheHostChose) {
    ExpectReport("21 on 1 of 1 threads, layer 1", [] { setenv("MKL_THREADING_LAYER", "SEQUENTIAL", 1); });
    ExpectReport("21 on 1 of 1 threads, layer 1", [] { StandIn<int(int)>("MKL_Set_Threading_Layer")(1); });
}

TEST(CblasTest, MultipliesOnOneThreadIfThatLayerMixesTwoRuntimes) {
    if (dlsym(RTLD_DEFAULT, "__kmpc_fork_call") != nullptr) GTEST_SKIP() << "OpenMP is not GCC's";
    ExpectReport("21 on 1 of 2 threads, layer 0", [] { setenv("MKL_THREADING_LAYER", "INTEL", 1); });
    ExpectReport("21 on 1 of 2 threads, layer 0", [] { StandIn<int()>("MKL_Get_Max_Threads")(); });
}

void ForkAndMultiply() {
    const pid_t child = fork();
    if (child == 0) {
        alarm(20);
        std::_Exit(Product() == 21 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    std::fprintf(stderr, "child's status %d; ", status);
}

TEST(CblasTest, WorksInAChildForkedDuringAnotherThreadsFirstProduct) {
    ExpectReport("child's status 0; 21 on", [] {
        StandIn<void (*)()>("standInWhileStarting") = [] { std::thread(ForkAndMultiply).join(); };
    });
}

TEST(CblasTest, RefusesTheReferenceBlasAndSaysWhatToDo) {
    ExpectChildSays("reference_blas", "MatrixMul: .* reference BLAS.*libopenblas0.*KBEST_CBLAS=libblas.so.3",
                    [] {
                        try {
                            Product();
                        } catch (const IOError& error) {
                            std::fputs(error.what(), stderr);
                        }
                    });
}

TEST(CblasTest, UsesTheReferenceBlasIfItIsNamed) {
    ExpectChildSays("reference_blas", "^21$", [] {
        setenv("KBEST_CBLAS", "libblas.so.3", 1);
        std::fprintf(stderr, "%g", Product());
    });
}

// The stand-in would fill in only the first logit.
void ProjectManyRows() {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16}) {
        XTensor hidden = MakeTensor({70, 5}, type);
        XTensor weight = MakeTensor({5, 9}, type);
        hidden.SetDataFixed(2);
        hidden.Set2D(4, 69, 0);
        weight.SetDataFixed(3);
        const XTensor logits = Project(hidden, TransposeView(weight, 0, 1));
        std::fprintf(stderr, "%g %g;", logits.Get2D(0, 0), logits.Get2D(69, 8));
    }
}

TEST(CblasTest, ProjectNeedsNoneWhereOnlyTheReferenceIsThere) {
    ExpectChildSays("reference_blas", "^30 36;30 36;$", ProjectManyRows);
}

#if KBEST_WITH_CUDA
TEST(CublasTest, UsesTheCopyOfTheOtherVersionThatAFrameworkHasLoaded) {
    const std::string file = MakeMessage("libcublas.so.", CUDART_VERSION / 1000 == 12 ? 13 : 12);
    ExpectChildSays("none", ("opened " + file).c_str(), [&] {
        dlopen((KBEST_STAND_INS "/cublas/" + file).c_str(), RTLD_LAZY);
        std::fprintf(stderr, "opened %s", blas::Cublas("Project").library.File().c_str());
    });
}
#endif

}  // namespace
}  // namespace kbest::test
