// MatrixMul and MatrixMulBatched.

#include <kbest/kbest.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/threads.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/tensors.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::matrix_mul_test {

using MatrixMulTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(MatrixMulTest);

struct Case {
    bool isBatched = false;
    Sizes batchA = {};
    Sizes batchB = {};
    std::int64_t m, n, k;
    MATRIX_TRANS_TYPE transposedA = X_NOTRANS;
    MATRIX_TRANS_TYPE transposedB = X_NOTRANS;
    MatrixMulOptions options = {};

    static Sizes Join(Sizes first, const Sizes& last, MATRIX_TRANS_TYPE transposed = X_NOTRANS) {
        first.insert(first.end(), last.begin(), last.end());
        if (transposed == X_TRANS) std::swap(first.back(), first[first.size() - 2]);
        return first;
    }
    [[nodiscard]] Sizes SizesOfA() const { return Join(batchA, {m, k}, transposedA); }
    [[nodiscard]] Sizes SizesOfB() const { return Join(batchB, {k, n}, transposedB); }
    [[nodiscard]] Sizes SizesOfC() const { return Join(isBatched ? batchA : Join(batchA, batchB), {m, n}); }

    [[nodiscard]] Numbers Reference(const Numbers& a, const Numbers& b, Numbers c) const {
        const std::int64_t countB = CountOf(batchB, 0, batchB.size());
        for (std::int64_t at = 0; at < std::ssize(c); ++at) {
            const std::int64_t pair = at / (m * n);
            const std::int64_t i = at / n % m;
            const std::int64_t j = at % n;
            const double* left = &a[(isBatched ? pair : pair / countB) * m * k];
            const double* right = &b[pair % countB * k * n];
            double sum = 0;
            for (std::int64_t p = 0; p < k; ++p)
                sum += left[transposedA == X_TRANS ? p * m + i : i * k + p] *
                       right[transposedB == X_TRANS ? j * k + p : p * n + j];
            c[at] = options.alpha * sum + options.beta * c[at];
        }
        return c;
    }

    // The inputs are small whole numbers, so every order of summing in float is exact.
    testing::AssertionResult IsRightOn(XTensor& a, XTensor& b, XTensor& c, std::mt19937_64& random) const {
        const Numbers left = FillRandomly(a, -4, 4, random);
        const Numbers right = FillRandomly(b, -4, 4, random);
        const Numbers expected = Reference(left, right, FillRandomly(c, -4, 4, random));
        if (isBatched) {
            _MatrixMulBatched(&a, transposedA, &b, transposedB, &c, options);
        } else {
            _MatrixMul(&a, transposedA, &b, transposedB, &c, options);
        }
        return Holds(c, expected);
    }

    testing::AssertionResult IsRight(TENSOR_DATA_TYPE type, int devID, std::mt19937_64& random) const {
        XTensor a = MakeTensor(SizesOfA(), type, devID);
        XTensor b = MakeTensor(SizesOfB(), type, devID);
        XTensor c = MakeTensor(SizesOfC(), type, devID);
        return IsRightOn(a, b, c, random);
    }
};

TEST_P(MatrixMulTest, TakesNiuTensorsForms) {
    const XTensor a = TensorOf({2, 3}, {1, 2, 3, 4, 5, 6}, devID);
    const XTensor b = TensorOf({3, 1}, {1, 0, -2}, devID);
    EXPECT_TRUE(Holds(MatrixMul(a, b, {}), {-5, -8}));
    EXPECT_TRUE(Holds(MatrixMul(a, b, 2.0F), {-10, -16}));
    EXPECT_TRUE(Holds(MatrixMulBatched(a, b, -1), {5, 8}));
    EXPECT_TRUE(Holds(MatrixMul(a, X_NOTRANS, a, X_TRANS), {14, 32, 32, 77}));
    EXPECT_TRUE(Holds(MatrixMulBatched(b, X_TRANS, b, X_NOTRANS, 3), {15}));
    XTensor c;
    MatrixMul(a, X_NOTRANS, b, X_NOTRANS, c, 1, 5);
    _MatrixMul(&a, X_NOTRANS, &b, X_NOTRANS, &c, 2, 1);
    _MatrixMulBatched(&a, X_NOTRANS, &b, X_NOTRANS, &c, 1, 2);
    EXPECT_TRUE(Holds(c, {-35, -56}));
    EXPECT_EQ(MatrixMul(ReshapeView(a, {2, 1, 3}), ReshapeView(b, {1, 3, 1})).GetShape(),
              (Shape{2, 1, 1, 1}));
}

TEST_P(MatrixMulTest, MatchesTheReferenceOnRandomViews) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 400; ++round) {
        SCOPED_TRACE(round);
        const TENSOR_DATA_TYPE type = kRealTypes[round % 4];
        const Sizes mnk = RandomSizes(3, {1, 1, 2, 5, 8, 19}, random);
        Case test{.isBatched = random() % 2 == 0,
                  .batchA = RandomSizes(random() % 3, {1, 2, 3}, random),
                  .m = mnk[0],
                  .n = mnk[1],
                  .k = mnk[2],
                  .transposedA = random() % 2 == 0 ? X_TRANS : X_NOTRANS,
                  .transposedB = random() % 2 == 0 ? X_TRANS : X_NOTRANS,
                  .options = {.alpha = round % 3 == 0 ? 1 : -0.5, .beta = random() % 2 == 0 ? 0.0 : 2.0}};
        test.batchB = test.isBatched ? test.batchA : RandomSizes(random() % 3, {1, 2, 3}, random);
        RandomView a(test.SizesOfA(), type, devID, random);
        RandomView b(test.SizesOfB(), type, devID, random);
        RandomView c(test.SizesOfC(), type, devID, random);
        ASSERT_TRUE(test.IsRightOn(a.view, b.view, c.view, random));
        ASSERT_TRUE(c.GapsAreIntact());
    }
}

// Each axis in turn spans several of the CPU's panels.
TEST_P(MatrixMulTest, MatchesTheReferenceOnLargeShapes) {
    std::mt19937_64 random(2);
    const Case cases[] = {
        {.batchA = {3, 4}, .m = 1, .n = 1100, .k = 70, .transposedB = X_TRANS},
        {.batchA = {5}, .m = 110, .n = 9, .k = 530, .options = {.beta = 1}},
        {.isBatched = true, .batchA = {2}, .batchB = {2}, .m = 520, .n = 515, .k = 3, .transposedA = X_TRANS},
        {.isBatched = true, .batchA = {70000}, .batchB = {70000}, .m = 1, .n = 2, .k = 2},
    };
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        for (const Case& test : cases) EXPECT_TRUE(test.IsRight(type, devID, random));
    }
}

// The CPU picks its way by the layouts and by which sizes are small, and shares out rows, columns or
// matrices.
TEST(MatrixMulCpuTest, IsRightInEveryLayoutWithEveryInstructionSetAndAnyThreads) {
    std::mt19937_64 random(3);
    const Case shapes[] = {{.m = 3, .n = 139, .k = 41},
                           {.m = 139, .n = 2, .k = 41},
                           {.m = 21, .n = 32, .k = 530},
                           {.m = 35, .n = 70, .k = 19},
                           {.isBatched = true, .batchA = {2}, .batchB = {2}, .m = 98, .n = 99, .k = 82}};
    int round = 0;
    ForEachVectorTarget(-1, [&] {
        for (Case test : shapes) {
            for (int layout = 0; layout < 4; ++layout, ++round) {
                SCOPED_TRACE(round);
                const core::ThreadCount threads(1 + layout);
                test.transposedA = layout / 2 == 0 ? X_NOTRANS : X_TRANS;
                test.transposedB = layout % 2 == 0 ? X_NOTRANS : X_TRANS;
                test.options = {.alpha = 0.5, .beta = round % 3 == 0 ? 0.0 : -2.0};
                for (const TENSOR_DATA_TYPE type : {round % 5 == 0 ? X_BFLOAT16 : X_FLOAT, X_DOUBLE})
                    EXPECT_TRUE(test.IsRight(type, -1, random));
            }
        }
    });
}

TEST_P(MatrixMulTest, KeepsTheFullPrecisionOfFloat) {
    // Partial sums overflow float16, and lose the ones in bfloat16.
    Numbers terms(4096, 1);
    std::fill_n(terms.begin(), 1024, 512);
    std::fill_n(terms.rbegin(), 1024, -512);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT16, X_BFLOAT16}) {
        const XTensor ones = TensorOf({4096, 8}, Numbers(4096 * 8, 1), devID, type);
        EXPECT_EQ(NumbersOf(MatrixMul(TensorOf({1, 4096}, terms, devID, type), ones)), Numbers(8, 2048));
    }
    // TF32 would drop the low bit.
    const XTensor fine = TensorOf({128, 128}, Numbers(128 * 128, 1 + 0x1p-14), devID);
    const XTensor ones = TensorOf({128, 128}, Numbers(128 * 128, 1), devID);
    EXPECT_TRUE(Holds(MatrixMul(fine, ones), Numbers(128 * 128, 128 + 0x1p-7)));
    EXPECT_TRUE(Holds(MatrixMul(ones, ones, {.allowTF32 = true}), Numbers(128 * 128, 128)));
}

TEST_P(MatrixMulTest, HandlesEmptySizesAndIgnoresTheOutputAtBetaZero) {
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        const XTensor a = TensorOf({2, 1}, {1, 2}, devID, type);
        const XTensor none = MakeTensor({2, 0}, type, devID);
        XTensor c = MakeTensor({2, 2}, type, devID);
        c.SetDataFixed(std::numeric_limits<double>::quiet_NaN());
        MatrixMul(a, X_NOTRANS, a, X_TRANS, c);
        EXPECT_TRUE(Holds(c, {1, 2, 2, 4}));
        MatrixMul(none, X_NOTRANS, none, X_TRANS, c, 1, 3);
        MatrixMul(a, X_NOTRANS, a, X_TRANS, c, 0, -1);
        EXPECT_TRUE(Holds(c, {-3, -6, -6, -12}));
        c.SetDataFixed(std::numeric_limits<double>::quiet_NaN());
        MatrixMulBatched(none, X_NOTRANS, none, X_TRANS, c);
        EXPECT_TRUE(Holds(c, {0, 0, 0, 0}));
        EXPECT_EQ(MatrixMul(c, none).GetShape(), (Shape{2, 0}));
    }
}

TEST_P(MatrixMulTest, TakesBroadcastViewsWithinTheScratchThatItReports) {
    const XTensor store = TensorOf({2}, {1, 2}, devID, X_FLOAT16);
    const XTensor a = WrapStrided(store.data, {2, 2, 2}, {0, 0, 1}, X_FLOAT16, devID);
    const XTensor b = WrapStrided(store.data, {2, 2, 1}, {0, 1, 0}, X_FLOAT16, devID);
    XTensor c = MakeTensor({2, 2, 1}, X_FLOAT16, devID);
    const std::size_t bytes = MatrixMulBatchedScratchBytes(a, X_NOTRANS, b, X_NOTRANS, c);
    const GuardedMemory scratch(devID, bytes);
    MatrixMulBatched(a, b, c, {.context = {.scratch = scratch.Data(), .scratchBytes = bytes}});
    EXPECT_TRUE(Holds(c, {5, 5, 5, 5}));
    EXPECT_TRUE(scratch.GuardsAreIntact());
    ExpectError(
        [&] {
            MatrixMulBatched(a, b, c, {.context = {.scratch = scratch.Data(), .scratchBytes = bytes - 1}});
        },
        "bytes of scratch but the context has only");
    EXPECT_EQ(MatrixMulScratchBytes(a, X_NOTRANS, b, X_NOTRANS, XTensor(), {.alpha = 0}), 0U);
}

TEST_P(MatrixMulTest, RunsOnSeveralThreadsAndStreamsAtOnce) {
    const XTensor a = TensorOf({16, 64}, Numbers(16 * 64, 1), devID);
    Context{}.Synchronize();
    const auto repeat = [&](double alpha) {
        const MatrixMulOptions options{.alpha = alpha, .context = {.stream = Stream::Create(devID)}};
        for (int call = 0; call < 50; ++call)
            ASSERT_TRUE(Holds(MatrixMul(a, X_NOTRANS, a, X_TRANS, options), Numbers(256, 64 * alpha)));
    };
    const std::jthread other(repeat, 2);
    repeat(3);
}

// The handle and the scratch are ready, so nothing but the product calls CUDA on the new thread.
TEST_P(MatrixMulTest, RunsAsANewThreadsFirstCall) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16}) {
        const XTensor a = TensorOf({64, 64}, Numbers(64 * 64, 1), devID, type);
        XTensor c = MatrixMul(a, X_NOTRANS, a, X_TRANS);
        std::thread([&] { EXPECT_NO_THROW(MatrixMul(a, X_NOTRANS, a, X_TRANS, c, {.alpha = 2})); }).join();
        EXPECT_TRUE(Holds(c, Numbers(64 * 64, 128)));
    }
}

TEST_P(MatrixMulTest, RefusesWrongCalls) {
    const auto make = [&](const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT) {
        return MakeTensor(shape, type, devID);
    };
    XTensor a = make({2, 2});
    ExpectError([&] { _MatrixMul(&a, X_TRANS, nullptr, X_TRANS, &a); },
                "MatrixMul: the second input is a null pointer");
    ExpectError([&] { MatrixMul(make({2}), a); }, "the first input has shape [2] but needs at least 2 axes");
    ExpectError([&] { MatrixMul(make({2, 2}, X_INT), a); }, "the first input is int32 but must be float32");
    ExpectError(
        [&] {
            MatrixMul(a, make({2, 2}, X_DOUBLE));
        },
        "the second input is float64 but the first input is float32");
    ExpectError(
        [&] {
            MatrixMul(a, X_NOTRANS, make({2, 3}), X_TRANS);
        },
        "cannot multiply [2, 2] by [2, 3] transposed: the inner sizes are 2 and 3");
    ExpectError(
        [&] {
            MatrixMulBatched(make({3, 2, 2}), a);
        },
        "MatrixMulBatched: cannot multiply [3, 2, 2] by [2, 2]");
    ExpectError(
        [&] {
            MatrixMul(make({1, 1, 1, 1, 2, 2}), make({1, 1, 1, 2, 2}));
        },
        "the result has 9 axes but the limit is 8");
    ExpectError(
        [&] {
            MatrixMul(make({std::int64_t{1} << 31, 0}), make({0, 0}));
        },
        "at most 2147483647 rows and columns");
    ExpectError(
        [&] {
            MatrixMul(a, a, make({2, 3}));
        },
        "the output has shape [2, 3] but must have shape [2, 2]");
    ExpectError([&] { MatrixMul(make({2, 2}), a, a); }, "the output overlaps the second input");
}

// Runs `body` in a new process, which has not opened cuBLAS yet, and matches what it returns.
void ExpectFromNewProcess(const std::function<std::string()>& body, const char* pattern) {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT((std::fputs(body().c_str(), stderr), std::_Exit(0)), testing::ExitedWithCode(0), pattern);
}

TEST(MatrixMulLibraryTest, NamesAMissingLibraryAndTriesAgain) {
    KBEST_NEED_GPU();
    ExpectFromNewProcess(
        [] {
            const char* variable = "KBEST_CUBLAS";
            const std::string before = std::getenv(variable) != nullptr ? std::getenv(variable) : "";
            const XTensor a = TensorOf({1, 1}, {3}, 0);
            std::string story;
            for (const std::string& file : {std::string("libabsent.so"), std::string("libm.so.6"), before}) {
                setenv(variable, file.c_str(), 1);
                try {
                    story += MakeMessage("got ", MatrixMul(a, a).Get(0));
                } catch (const IOError& error) {
                    story += error.what();
                }
            }
            return story;
        },
        "MatrixMul: cannot open .*KBEST_C.*libabsent.so.*cannot open .*undefined symbol.*got 9");
}

TEST(MatrixMulGraphTest, IsCapturedEvenOnFirstUse) {
    KBEST_NEED_GPU();
    ExpectFromNewProcess(
        [] {
            XTensor a = TensorOf({2, 2, 2}, Numbers(8, 0), 0);
            XTensor c = MakeTensor({2, 2, 2}, X_FLOAT, 0);
            XTensor d = MakeTensor({2, 2, 2}, X_FLOAT, 0);
            const auto both = [&](const Context& context) {
                MatrixMul(a, SelectView(a, 0, 1), c, {.context = context});
                MatrixMulBatched(c, SliceView(a, 0, 1, -1, -1), d, {.alpha = 2, .context = context});
            };
            ReplayAfter(both, [&] { Fill(a, {1, 0, 0, 1, 1, 2, 3, 4}); });
            const testing::AssertionResult result = Holds(d, {14, 20, 30, 44, 14, 20, 30, 44});
            return std::string(result ? "right" : result.message());
        },
        "right");
}

}  // namespace kbest::test::matrix_mul_test
