// Every allocation of every operator fails in turn.
#include <gmock/gmock.h>
#include <kbest/error.h>

#include <exception>
#include <new>
#include <optional>

#include "safety/failing_allocations.h"
#include "safety/operators.h"
#include "support/devices.h"

namespace kbest::test::safety::allocation_test {

constexpr InputShape kShapes[] = {{.n = 40, .k = 6},
                                  {.type = X_FLOAT16, .n = 3000, .k = 2500, .isStrided = true},
                                  {.batch = 1, .n = 70001, .k = 8}};

class AllocationTest : public DeviceTest {
protected:
    struct Attempt {
        bool oneFailed;
        std::exception_ptr error;
    };

    // The outputs are dropped while allocations still fail.
    static Attempt Try(const Operator& op, const Inputs& inputs, const Context& context, Allocator allocator,
                       std::int64_t allowed) {
        const FailingAllocations failing(allocator, allowed);
        try {
            op.run(inputs, context);
        } catch (...) {
            return {failing.OneFailed(), std::current_exception()};
        }
        return {failing.OneFailed(), nullptr};
    }

    static void ExpectOutOfMemory(const std::exception_ptr& error, Allocator allocator) {
        try {
            // The standard library's sorts, for one, can do without the memory that they ask for.
            if (error) std::rethrow_exception(error);
            EXPECT_EQ(allocator, Allocator::New) << "nothing was thrown";
        } catch (const OutOfMemory& thrown) {
            EXPECT_THAT(thrown.what(), testing::ContainsRegex("no room for [0-9]+ bytes.* [0-9]+ in use"));
        } catch (const std::bad_alloc&) {
            EXPECT_EQ(allocator, Allocator::New);
        }
    }

    // Returns whether an allocation failed. The pool is new, so that each of its requests reaches the device.
    bool ExpectRecovery(const Operator& op, const Inputs& inputs, const Contents& expected,
                        Allocator allocator, std::int64_t allowed) const {
        XMem pool(devID, FREE_ON_THE_FLY);
        const Context context{.mem = &pool};
        const Attempt attempt = Try(op, inputs, context, allocator, allowed);
        EXPECT_TRUE(attempt.oneFailed || !attempt.error);
        if (attempt.oneFailed) ExpectOutOfMemory(attempt.error, allocator);
        EXPECT_EQ(pool.GetStats().usedBytes, 0U);
        EXPECT_TRUE(ResultOf(op, inputs, context) == expected);
        return attempt.oneFailed;
    }

    void FailEachInTurn(Allocator allocator) const {
        for (const InputShape& shape : kShapes) {
            const Inputs inputs(shape, devID);
            const Contents before = ContentsOf(inputs);
            for (const Operator& op : OperatorsFor(shape.type)) {
                // The replacement would also fail cuBLAS's own allocations, which it need not survive.
                if ((op.Is(Operator::kCallsBlas) || op.Is(Operator::kMayCallBlas)) && devID >= 0 &&
                    allocator == Allocator::New)
                    continue;
                const Contents expected = ResultOf(op, inputs);
                for (std::int64_t allowed = 0; !HasFailure(); ++allowed) {
                    SCOPED_TRACE(MakeMessage(op.name, " of ", shape.ToString(), ", allocation ", allowed));
                    const std::int64_t live = LiveNewBlocks();
                    const bool oneFailed = ExpectRecovery(op, inputs, expected, allocator, allowed);
                    // A driver may keep blocks of its own.
                    EXPECT_TRUE(devID >= 0 || LiveNewBlocks() == live);
                    EXPECT_TRUE(oneFailed || allowed > 0) << "even its outputs took no memory";
                    if (!oneFailed) break;
                }
                EXPECT_TRUE(ContentsOf(inputs) == before) << op.name;
            }
        }
    }
};
KBEST_TEST_ON_ALL_DEVICES(AllocationTest);

TEST_P(AllocationTest, APoolsDeviceIsFull) { FailEachInTurn(Allocator::Pool); }

TEST_P(AllocationTest, OperatorNewFails) { FailEachInTurn(Allocator::New); }

// A destructor that threw would end the process.
TEST_P(AllocationTest, APoolIsTrimmedAndDestroyedWithNoMemoryLeft) {
    std::optional<XMem> pool(std::in_place, devID, FREE_ON_THE_FLY);
    for (const MTYPE bytes : {10000, 1000, 100}) pool->AllocShared(bytes);
    const FailingAllocations failing(Allocator::New, 0);
    pool->Trim(5000);
    const std::size_t kept = pool->GetStats().reservedBytes;
    pool.reset();
    EXPECT_FALSE(failing.OneFailed());
    EXPECT_LE(kept, 5000U);
}

}  // namespace kbest::test::safety::allocation_test
