// What the other checks assume of the table.
#include "safety/operators.h"

#include "support/devices.h"

namespace kbest::test::safety::operators_test {

using OperatorTableTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(OperatorTableTest);

TEST_P(OperatorTableTest, EveryTypeGivesTheSameBitsInBothLayouts) {
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        const Inputs contiguous({.type = type, .n = 2500, .k = 2400}, devID);
        const Inputs strided({.type = type, .n = 2500, .k = 2400, .isStrided = true}, devID);
        for (const Operator& op : OperatorsFor(type)) {
            SCOPED_TRACE(testing::Message() << op.name << " of " << contiguous.shape.ToString());
            EXPECT_TRUE(ResultOf(op, contiguous) == ResultOf(op, strided));
        }
    }
}

}  // namespace kbest::test::safety::operators_test
