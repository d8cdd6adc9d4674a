#include <kbest/tensor_copy.h>
#include <kbest/tensor_print.h>

#include <cmath>
#include <sstream>

#include "helpers.h"

namespace kbest::test {
namespace {

using PrintTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(PrintTest);

std::string Body(const XTensor& tensor, const PrintOptions& options = {}) {
    const std::string text = ToString(tensor, options);
    return text.substr(text.find('\n') + 1);
}

TEST_P(PrintTest, NestsBrackets) {
    std::ostringstream out;
    out << TransposeView(Counting({2, 2}, devID), 0, 1);
    EXPECT_EQ(out.str(),
              MakeMessage("int32 [2, 2] on ", devID < 0 ? "cpu" : "cuda:0", "\n[[0, 2],\n [1, 3]]"));
    EXPECT_EQ(Body(Counting({2, 2, 1}, devID)), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    EXPECT_EQ(Body(Counting({}, devID)), "0");
    EXPECT_EQ(Body(Counting({1 << 30, 0}, devID)), "[]");
    EXPECT_EQ(Body(XTensor(0, devID, nullptr)), "no storage");
    EXPECT_EQ(ToString(XTensor()), "uninitialised tensor");
}

TEST_P(PrintTest, AbridgesLargeTensors) {
    EXPECT_EQ(Body(Counting({1001}, devID)), "[0, 1, 2, ..., 998, 999, 1000]");
    EXPECT_EQ(Body(Counting({3, 2}, devID), {.maxElements = 5, .edgeItems = 1}), "[[0, 1],\n ...,\n [4, 5]]");
}

TEST_P(PrintTest, UsesTheFewestDigitsForEachType) {
    const auto print = [&](TENSOR_DATA_TYPE type) {
        XTensor a = MakeTensor({6}, type, devID);
        int offset = 0;
        for (const double value : {0.1, 1.0 / 3, -0.0, 100.0, -HUGE_VAL, -std::nan("")})
            a.SetDouble(value, offset++);
        return Body(a);
    };
    EXPECT_EQ(print(X_DOUBLE), "[0.1, 0.3333333333333333, -0, 100, -inf, nan]");
    EXPECT_EQ(print(X_FLOAT), "[0.1, 0.33333334, -0, 100, -inf, nan]");
    EXPECT_EQ(print(X_FLOAT16), "[0.1, 0.3333, -0, 100, -inf, nan]");
    EXPECT_EQ(print(X_BFLOAT16), "[0.1, 0.334, -0, 100, -inf, nan]");
    const std::int8_t letter = 65;
    EXPECT_EQ(ElementToString(CopyToDevice(WrapTensor(&letter, {}), devID), 0), "65");
}

}  // namespace
}  // namespace kbest::test
