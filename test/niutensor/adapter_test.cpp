// The adapter, called as a NiuTensor program calls it. kbest's own tensors only hold the memory.
#include <gmock/gmock.h>
#include <kbest/memory.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <vector>

#include "support/data.h"
#include "support/devices.h"
#include "support/tensors.h"
#include "toolkit/tensor/core/sort/Sort.h"
#include "toolkit/tensor/core/sort/TopK.h"

namespace kbest::test::adapter_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Contiguous memory, and the host's description of it.
struct Pair {
    explicit Pair(XTensor tensor) : ours(std::move(tensor)) {
        host.data = ours.data;
        host.dataType = static_cast<nts::TENSOR_DATA_TYPE>(ours.dataType);
        host.devID = ours.devID;
        host.unitNum = static_cast<int>(ours.unitNum);
        host.order = ours.order;
        std::copy_n(ours.dimSize, ours.order, host.dimSize);
    }

    XTensor ours;
    nts::XTensor host = {};
};

class AdapterTest : public DeviceTest {
protected:
    Pair Filled(const Shape& shape, TENSOR_DATA_TYPE type) const {
        XTensor tensor = MakeTensor(shape, type, devID);
        tensor.SetDataFixed(-9);
        return Pair(std::move(tensor));
    }

    // [2, 3]
    Pair Small() const {
        Pair a = Filled({2, 3}, X_FLOAT);
        a.ours.SetData(std::vector<float>{5, 7, 7, 3, 1, 2}.data(), 6);
        return a;
    }
};
KBEST_TEST_ON_ALL_DEVICES(AdapterTest);

TEST_P(AdapterTest, TopKAndSortAreStableForEveryTypeOfTheHost) {
    for (const TENSOR_DATA_TYPE type : {X_INT, X_INT8, X_FLOAT, X_FLOAT16, X_DOUBLE}) {
        for (const std::int64_t inner : {1, 3}) {
            const Rows rows = MakeRows(type, 2, 500, inner, DataKind::Ties, 1);
            Pair a(ToTensor(rows, devID));
            for (const int k : {1, 12, 300, 500}) {
                Pair b = Filled({2, k, inner}, type);
                Pair index = Filled({2, k, inner}, X_INT);
                nts::TopK(a.host, b.host, index.host, 1, k, true);
                EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, k, true), b.ours, &index.ours, 1)) << k;
            }
            Pair b = Filled({2, 500, inner}, type);
            Pair index = Filled({2, 500, inner}, X_INT);
            nts::Sort(a.host, b.host, index.host, 1);
            EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 500, true), b.ours, &index.ours, 1));
        }
    }
}

TEST_P(AdapterTest, TheCpuSortsEvenWhenNotAskedTo) {
    const Rows rows = MakeRows(X_FLOAT, 2, 4000, 1, DataKind::Normal, 2);
    Pair a(ToTensor(rows, devID));
    Pair b = Filled({2, 700, 1}, X_FLOAT);
    Pair index = Filled({2, 700, 1}, X_INT);
    nts::_TopK(&a.host, &b.host, &index.host, 1, 700);
    EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 700, true), b.ours, &index.ours, 1, devID < 0));
}

TEST_P(AdapterTest, DimWrapsAround) {
    for (const int dim : {-3, -1, 1, 5}) {
        Pair a = Small();
        Pair b = Filled({2, 1}, X_FLOAT);
        nts::_TopK(&a.host, &b.host, nullptr, dim, 1);
        EXPECT_THAT(b.ours.ToVector<float>(), ElementsAre(7, 3)) << dim;
    }
}

TEST_P(AdapterTest, TopKOfAWholeRowOrMoreSortsIntoTheInputsShape) {
    for (const int k : {3, 4, 100}) {
        Pair a = Small();
        Pair index = Filled({2, 3}, X_INT);
        nts::TopK(a.host, a.host, index.host, -1, k);
        EXPECT_THAT(a.ours.ToVector<float>(), ElementsAre(7, 7, 5, 3, 2, 1)) << k;
        EXPECT_THAT(index.ours.ToVector<int>(), ElementsAre(1, 2, 0, 0, 2, 1)) << k;
    }
}

TEST_P(AdapterTest, OutputsWiderThanTheRowKeepTheirOtherSlots) {
    Pair a = Small();
    Pair b = Filled({2, 4}, X_FLOAT);
    Pair index = Filled({2, 4}, X_INT);
    nts::_TopK(&a.host, &b.host, &index.host, 1, 4);
    EXPECT_THAT(b.ours.ToVector<float>(), ElementsAre(7, 7, 5, -9, 3, 2, 1, -9));
    EXPECT_THAT(index.ours.ToVector<int>(), ElementsAre(1, 2, 0, -9, 0, 2, 1, -9));

    Pair tall = Filled({3, 3}, X_FLOAT);
    Pair tallIndex = Filled({3, 3}, X_INT);
    nts::TopK(a.host, tall.host, tallIndex.host, 0, 3);
    EXPECT_THAT(tall.ours.ToVector<float>(), ElementsAre(5, 7, 7, 3, 1, 2, -9, -9, -9));
}

TEST_P(AdapterTest, ZeroItemsNeedNoMemory) {
    Pair a = Small();
    Pair b = Filled({2, 0}, X_FLOAT);
    Pair index = Filled({2, 0}, X_INT);
    EXPECT_NO_THROW(nts::TopK(a.host, b.host, index.host, 1, 0));
}

TEST_P(AdapterTest, SortsInPlace) {
    Pair a = Small();
    Pair index = Filled({2, 3}, X_INT);
    nts::SortMe(a.host, index.host, -1);
    EXPECT_THAT(index.ours.ToVector<int>(), ElementsAre(1, 2, 0, 0, 2, 1));
    nts::_SortMe(&a.host, &index.host, 0);
    EXPECT_THAT(a.ours.ToVector<float>(), ElementsAre(7, 7, 5, 3, 2, 1));
    EXPECT_THAT(index.ours.ToVector<int>(), ElementsAre(0, 0, 0, 1, 1, 1));
}

TEST_P(AdapterTest, TakesUnalignedDataInTheLegacyStreamsOrder) {
    const Rows rows = MakeRows(X_FLOAT, 3, 32001, 1, DataKind::Normal, 3);
    const XTensor source = ToTensor(rows, devID);
    XTensor delay = MakeTensor({devID < 0 ? 1 : 1 << 26}, X_FLOAT, devID);
    for (const std::size_t offset : {4, 8, 12}) {
        const GuardedMemory memory(devID, source.GetDataSizeInChar(), offset);
        const GuardedMemory output(devID, sizeof(float) * 3 * 4, offset);
        Pair a(WrapTensor(memory.Data(), source.GetShape(), X_FLOAT, devID));
        Pair b(WrapTensor(output.Data(), {3, 4, 1}, X_FLOAT, devID));
        Pair index = Filled({3, 4, 1}, X_INT);

        // On a GPU the input arrives late, and nothing but the stream waits for it.
        for (int i = 0; i < 20; ++i) XMemSet(devID, delay.data, i, delay.GetDataSizeInChar());
        CopyValues(source, a.ours, Context{});
        nts::TopK(a.host, b.host, index.host, 1, 4, true);
        EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 4, true), b.ours, &index.ours, 1));
        EXPECT_TRUE(memory.GuardsAreIntact() && output.GuardsAreIntact());
    }
}

TEST_P(AdapterTest, ADecodersCallReservesLittleMemory) {
    Pair a(ToTensor(MakeRows(X_FLOAT, 4, 12 * 32000, 1, DataKind::Normal, 4), devID));
    Pair b = Filled({4, 12, 1}, X_FLOAT);
    Pair index = Filled({4, 12, 1}, X_INT);
    XMem& pool = *GMems.GetMem(devID);
    pool.Trim();
    const std::size_t before = pool.GetStats().reservedBytes;
    nts::TopK(a.host, b.host, index.host, 1, 12, true);
    EXPECT_LT(pool.GetStats().reservedBytes - before, std::size_t{4} << 20);
}

TEST_P(AdapterTest, AWrongCallIsTheHostsErrorAndWritesNothing) {
    Pair a = Small();
    Pair b = Filled({2, 2}, X_FLOAT);
    Pair index = Filled({2, 2}, X_INT);
    const auto expectRefused = [&](int k, const char* text) {
        EXPECT_THAT([&] { nts::TopK(a.host, b.host, index.host, 1, k); },
                    ThrowsMessage<std::runtime_error>(HasSubstr(text)));
    };
    expectRefused(-1, "k is -1");
    expectRefused(1, "[2, 2]");
    expectRefused(3, "must have k items");
    expectRefused(5, "must have k items");
    a.host.isSparse = true;
    expectRefused(2, "sparse");
    a.host.order = -1;
    expectRefused(2, "at least one axis");
    EXPECT_THAT(b.ours.ToVector<float>(), testing::Each(-9));
}

}  // namespace
}  // namespace kbest::test::adapter_test
