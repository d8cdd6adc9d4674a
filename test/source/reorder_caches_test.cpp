// BeamSearch::ReorderCaches, against copying every row by its parent.
#include <random>

#include "support/bad_data.h"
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

// Two sentences, whose model writes a number of its own into each row of two caches at each step.
class MarkedCaches {
public:
    static constexpr std::int64_t kBeams = 4, kRows = 2 * kBeams, kPositions = 16;

    explicit MarkedCaches(int devID, std::int64_t offset = 0, const std::vector<Phrase>& prompts = {})
        : search(2, 7, devID, {.beams = kBeams, .maxLength = 12, .maxPromptLength = 3}, {.prompts = prompts}),
          keys(TensorOf({kRows, kPositions}, Words(kRows * kPositions), devID, X_INT64)),
          values(TensorOf({kRows, kPositions}, Words(kRows * kPositions), devID, X_INT64)),
          offset_(offset) {}

    void Step(const Words& slots = {0, 1}) {
        const Words steps = IntegersOf(search.StepCounts());
        const std::int64_t rows = std::ssize(slots) * kBeams;
        Words held[] = {IntegersOf(keys), IntegersOf(values)};
        for (std::int64_t i = 0; i < rows; ++i) {
            const std::int64_t row = slots[i / kBeams] * kBeams + i % kBeams;
            const std::int64_t at = row * kPositions + offset_ + steps[row / kBeams];
            expected_[at] = held[0][at] = held[1][at] = ++marks_;
        }
        keys.SetData(held[0].data(), keys.unitNum);
        values.SetData(held[1].data(), values.unitNum);
        const XTensor given = TensorOf({std::ssize(slots)}, slots, keys.devID, X_INT);
        search.Step(TensorOf({rows, 7}, RandomModel(static_cast<int>(rows * 7), marks_)(0, {}), keys.devID),
                    {.slots = &given});
        const Words before = expected_;
        const Words parents = IntegersOf(search.ParentRows());
        for (std::int64_t i = 0; i < kRows * kPositions; ++i)
            expected_[i] = before[parents[i / kPositions] * kPositions + i % kPositions];
    }

    // k and v reorder one cache, and b both. s is a step, 0 and 1 are a step of that sentence alone, a admits
    // a sentence to slot 0, and r resets the search.
    void Run(std::string_view script, std::int64_t offset = 0) {
        for (const char call : script) {
            if (call == 's') Step();
            if (call == '0' || call == '1') Step({call - '0'});
            if (call == 'k' || call == 'v')
                search.ReorderCaches({call == 'k' ? &keys : &values}, 1, {offset});
            if (call == 'b') search.ReorderCaches({&keys, &values}, 1, {offset});
            if (call == 'a') search.Admit(0);
            if (call == 'r') search.Reset();
            if (call == 'a' || call == 'r') Clear(call == 'a' ? kBeams : kRows);
        }
        std::ignore = search.IsDone();
    }

    [[nodiscard]] bool AreRight() const {
        return IntegersOf(keys) == expected_ && IntegersOf(values) == expected_;
    }

    BeamSearch search;
    XTensor keys, values;

private:
    void Clear(std::int64_t rows) {
        std::fill_n(expected_.begin(), rows * kPositions, 0);
        for (XTensor* cache : {&keys, &values}) SliceView(*cache, 0, 0, rows).SetZeroAll();
    }

    std::int64_t offset_;
    std::int64_t marks_ = 0;
    Words expected_ = Words(kRows * kPositions);
};

TEST_P(ReorderCachesTest, IsRightWhenTheOffsetDoesNotMatchThePrompts) {
    // Where the model writes at the first step, and the offset that is given.
    const std::pair<int, int> offsets[] = {{2, 0}, {3, 0}, {0, 0}, {2, 1}, {2, 2}, {2, 3}, {3, 3}};
    for (const Phrase& second : {Phrase{4, 5, 6}, Phrase{4}}) {
        for (const auto& [real, given] : offsets) {
            MarkedCaches caches(devID, real, {{1, 2, 3}, second});
            for (int step = 0; step < 8; ++step) {
                caches.Run("sb", given);
                ASSERT_TRUE(caches.AreRight()) << "offset " << given << " for " << real << ", step " << step;
            }
        }
    }
}

TEST_P(ReorderCachesTest, IsRightInEveryOrderThatLosesNoMove) {
    // In the last script, the step that has no call leaves every beam in its row.
    for (const char* script : {"skv svk sb skv sb", "bsb sb 01b 10b sb", "sb 0b 0b 1b 1b sb",
                               "sb sb sab sb sb", "sb sb sr bb sb sb", "sb ss r sb sb", "sb sb 1 1b"}) {
        MarkedCaches caches(devID);
        caches.Run(script);
        EXPECT_TRUE(caches.AreRight()) << script;
    }
}

TEST_P(ReorderCachesTest, ReportsASkippedOrRepeatedCallOnce) {
    const std::pair<const char*, int> scripts[] = {
        {"s sb", 0},       {"sb sb s sb", 0}, {"sb sb 1 1 1b", 1}, {"sb sb a 0 0b", 0}, {"skv sk skv", 0},
        {"sk skv skv", 0}, {"sbb", 0},        {"sb sb sbb", 0},    {"skvk", 0},         {"skvv", 0}};
    for (const auto& [script, sentence] : scripts) {
        MarkedCaches caches(devID);
        const char* const calls = script;
        EXPECT_EQ(FaultThrownBy([&] { caches.Run(calls); }),
                  (Fault{"BeamSearch", "caches", kFaultSetting, sentence}))
            << script;
        EXPECT_NO_THROW(std::ignore = caches.search.IsDone()) << script;
        caches.Run("r sb sb");
        EXPECT_TRUE(caches.AreRight()) << script;
    }
}

TEST_P(ReorderCachesTest, BadLogitsDoNotHideASkippedCall) {
    MarkedCaches caches(devID);
    caches.Run("ss");
    caches.search.ReorderCaches({&caches.keys}, 1);
    const XTensor logits = TensorOf({8, 7}, std::vector<float>(56, NAN), devID);
    const auto step = [&] {
        caches.search.Step(logits);
        std::ignore = caches.search.IsDone();
    };
    EXPECT_EQ(FaultThrownBy(step), (Fault{"BeamSearch", "caches", kFaultSetting, 0}));
    EXPECT_EQ(IntegersOf(caches.search.Status()), (Words{kFaultScore, kFaultScore}));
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
