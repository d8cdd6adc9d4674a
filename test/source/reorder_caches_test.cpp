// BeamSearch::ReorderCaches, against copying every row by its parent.
#include <random>

#include "support/devices.h"
#include "support/search_decoder.h"
#include "support/views.h"

namespace kbest::test::searching::reorder_test {

using ReorderCachesTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ReorderCachesTest);

// A cache on a device, and what it should hold.
class Mirror {
public:
    Mirror(XTensor& cache, int positionDim, std::mt19937_64& random)
        : cache_(&cache), random_(random), expected_(cache.GetDataSizeInChar()) {
        const Sizes sizes(cache.dimSize, cache.dimSize + cache.order);
        const std::size_t axis = (positionDim + cache.order) % cache.order;
        positions_ = sizes[axis];
        runBytes_ = CountOf(sizes, axis + 1, sizes.size()) * cache.unitSize;
        rowBytes_ = CountOf(sizes, 1, sizes.size()) * cache.unitSize;
        for (std::int64_t row = 0; row < sizes[0]; ++row) Write(row, 0, positions_);
    }

    // Gives positions [begin, end) of a row new contents.
    void Write(std::int64_t row, std::int64_t begin, std::int64_t end) {
        ForEachByte(begin, end,
                    [&](std::int64_t at) { expected_[row * rowBytes_ + at] = std::byte(random_() % 256); });
    }
    void Upload() { cache_->SetData(expected_.data(), cache_->unitNum); }

    // Positions from ends[row] on must stay as they are.
    void Follow(const Words& parents, const Words& ends) {
        const std::vector<std::byte> before = expected_;
        for (std::int64_t row = 0; row < std::ssize(parents); ++row) {
            ForEachByte(0, ends[row], [&](std::int64_t at) {
                expected_[row * rowBytes_ + at] = before[parents[row] * rowBytes_ + at];
            });
        }
    }
    [[nodiscard]] bool Agrees() const { return BytesOf(*cache_) == expected_; }

private:
    template <class Visit>
    void ForEachByte(std::int64_t begin, std::int64_t end, const Visit& visit) const {
        for (std::int64_t run = 0; run < rowBytes_; run += positions_ * runBytes_) {
            for (std::int64_t at = begin * runBytes_; at < std::min(end, positions_) * runBytes_; ++at)
                visit(run + at);
        }
    }

    XTensor* cache_;
    std::mt19937_64& random_;
    std::vector<std::byte> expected_;
    std::int64_t positions_, runBytes_, rowBytes_;
};

// Searches to the end. Each beam writes its own bytes at each step, as a model would.
void ExpectFollows(const Case& c, int devID, const std::vector<XTensor*>& caches, int positionDim,
                   const Words& offsets) {
    std::mt19937_64 random(1);
    std::vector<Mirror> mirrors;
    mirrors.reserve(caches.size());
    for (XTensor* cache : caches) mirrors.emplace_back(*cache, positionDim, random);
    const XTensor own = TensorOf({std::ssize(offsets)}, offsets, devID, X_INT);
    const ReorderOptions options =
        offsets.size() > 1 ? ReorderOptions{.offsets = &own} : ReorderOptions{offsets[0]};

    for (Decoder decoder(c, devID); !decoder.search.IsDone();) {
        const Words steps = IntegersOf(decoder.search.StepCounts());
        Words ends;
        for (std::int64_t row = 0; row < c.sentences * c.options.beams; ++row) {
            const std::int64_t sentence = row / c.options.beams;
            ends.push_back(offsets[sentence % std::ssize(offsets)] + steps[sentence] + 1);
            for (Mirror& mirror : mirrors) mirror.Write(row, ends[row] - 1, ends[row]);
        }
        for (Mirror& mirror : mirrors) mirror.Upload();
        decoder.Step();
        decoder.search.ReorderCaches(caches, positionDim, options);
        for (std::size_t i = 0; i < mirrors.size(); ++i) {
            mirrors[i].Follow(IntegersOf(decoder.search.ParentRows()), ends);
            ASSERT_TRUE(mirrors[i].Agrees())
                << "cache " << i << " of " << DataTypeName(caches[i]->dataType) << caches[i]->ShapeString()
                << ", step " << std::ranges::max(steps);
        }
    }
}

Case SearchOf(int sentences, int beams, int vocabulary = 7) {
    return {sentences,
            vocabulary,
            RandomModel(vocabulary, beams),
            {.beams = beams, .nBest = beams, .maxLength = 9, .endWords = {0}}};
}

TEST_P(ReorderCachesTest, TakesAnyNumberOfBeams) {
    for (const int beams : {1, 2, 3, 4, 5, 8, 13, 64, 65, 130, 1100}) {
        const int sentences = beams < 100 ? 3 : 1;
        XTensor keys = MakeTensor({std::int64_t{sentences} * beams, 2, 12, 16}, X_FLOAT16, devID);
        XTensor values = MakeTensor({std::int64_t{sentences} * beams, 3, 11, 5}, X_INT8, devID);
        ExpectFollows(SearchOf(sentences, beams), devID, {&keys, &values}, 2, {beams % 3});
        ExpectFollows(SearchOf(sentences, beams), devID, {&keys}, 2, {1});
    }
}

TEST_P(ReorderCachesTest, TakesAnyTypesAndStridesInOneCall) {
    std::mt19937_64 random(2);
    for (int round = 0; round < 12; ++round) {
        const int beams = 2 + round % 5;
        const int positionDim = std::array{1, 2, -1, -2}[round % 4];
        std::vector<RandomView> views;
        std::vector<XTensor*> caches;
        views.reserve(std::size(kAllDataTypes));
        for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
            Sizes sizes = RandomSizes(3 + random() % 2, {1, 2, 3, 8, 16}, random);
            sizes[0] = std::int64_t{2} * beams;
            sizes[(positionDim + sizes.size()) % sizes.size()] = 13;
            if (type != X_BOOL) caches.push_back(&views.emplace_back(sizes, type, devID, random).view);
        }
        ExpectFollows(SearchOf(2, beams), devID, caches, positionDim, {4, 0});
        for (RandomView& view : views) EXPECT_TRUE(view.GapsAreIntact());
    }
}

TEST_P(ReorderCachesTest, TakesManyCachesAndLargeOnes) {
    std::vector<XTensor> tensors(300);
    std::vector<XTensor*> caches;
    caches.reserve(tensors.size());
    for (XTensor& tensor : tensors) caches.push_back(&(tensor = MakeTensor({4, 9, 4}, X_FLOAT, devID)));
    ExpectFollows(SearchOf(1, 4), devID, caches, 1, {0});

    XTensor ofMany = MakeTensor({1200, 9, 3}, X_INT, devID);
    ExpectFollows(SearchOf(600, 2), devID, {&ofMany}, 1, {0});

    for (const int beams : {4, 6}) {
        XTensor large = MakeTensor({std::int64_t{2} * beams, 8, 209, 64}, X_BFLOAT16, devID);
        ExpectFollows(SearchOf(2, beams), devID, {&large}, 2, {200});
    }
}

TEST_P(ReorderCachesTest, MovesAllOfACacheThatIsTooShort) {
    XTensor window = MakeTensor({8, 3, 4}, X_INT, devID);
    ExpectFollows(SearchOf(2, 4), devID, {&window}, 1, {1});
}

TEST_P(ReorderCachesTest, LeavesThePositionsThatBeamsShare) {
    // The first step leaves one beam, and the next two leave 1 1 and 1 2, and then 1 1 1 and 1 1 2.
    Decoder decoder({1, 3, ByStep({{0, 1, 0}, {0, .8F, .2F}, {0, .6F, .4F}}), {.beams = 2, .maxLength = 9}},
                    devID);
    for (int step = 0; step < 3; ++step) decoder.Step();
    XTensor cache = TensorOf({2, 5}, Words{10, 11, 12, 13, 14, 20, 21, 22, 23, 24}, devID, X_INT);
    decoder.search.ReorderCaches({&cache}, 1, {.offset = 1});
    EXPECT_EQ(IntegersOf(cache), (Words{10, 11, 12, 13, 14, 20, 21, 22, 13, 24}));
}

TEST_P(ReorderCachesTest, TakesTheRowsOfSomeSentences) {
    Decoder decoder(SearchOf(3, 2), devID);
    decoder.Step();
    const XTensor slots = TensorOf({2}, Words{-1, 2}, devID, X_INT);
    XTensor cache = TensorOf({4, 1}, Words{1, 2, 3, 4}, devID, X_INT);
    decoder.search.ReorderCaches({&cache}, 1, {.slots = &slots});
    EXPECT_EQ(IntegersOf(cache), (Words{1, 2, 3, 3}));
}

TEST_P(ReorderCachesTest, AWrongCallMovesNothing) {
    Decoder decoder(SearchOf(2, 2), devID);
    decoder.Step();
    const Words items{1, 2, 3, 4};
    XTensor good = TensorOf({4, 1}, items, devID, X_INT);
    XTensor tooFew = MakeTensor({2, 4}, X_INT, devID);
    BeamSearch& search = decoder.search;
    ExpectRejected(
        [&] {
            search.ReorderCaches({&good, &tooFew}, 1);
        },
        "cache 1 has shape [2, 4] but must have 4 rows");
    ExpectRejected([&] { search.ReorderCaches({&good, &good}, 1); }, "cache 1 overlaps cache 0");
    ExpectRejected([&] { search.ReorderCaches({&good, nullptr}, 1); }, "cache 1 is a null pointer");
    for (const int dim : {0, 2, -2})
        ExpectRejected([&] { search.ReorderCaches({&good}, dim); }, MakeMessage("positionDim is ", dim));
    ExpectRejected([&] { search.ReorderCaches({&good}, 1, {.offset = -1}); }, "the offset is -1");
    EXPECT_EQ(IntegersOf(good), items);
}

}  // namespace kbest::test::searching::reorder_test
