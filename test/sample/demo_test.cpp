#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <atomic>
#include <cmath>
#include <sstream>
#include <thread>

#include "demo/next_words.h"
#include "demo/recording.h"
#include "support/bad_data.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/reference.h"

namespace kbest::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

class RealLogits : public DeviceTest {
protected:
    const demo::Recording recording = demo::ReadRecording(SourceDir() / "sample/demo/t5-small");
};
KBEST_TEST_ON_ALL_DEVICES(RealLogits);

Rows ToRows(const XTensor& matrix) {
    Rows rows(matrix.dataType, matrix.GetDim(0), matrix.GetDim(1), 1);
    matrix.GetData(rows.bytes.data(), matrix.unitNum);
    return rows;
}

TEST_P(RealLogits, TopKEqualsAStableSort) {
    using enum TopKAlgorithm;
    const XTensor logits = CopyToDevice(recording.logits, devID);
    ASSERT_EQ(logits.ShapeString(), "[8, 32128]");
    const std::pair<TopKAlgorithm, int> cases[] = {{Auto, 1},    {Auto, 4},     {Auto, 50},
                                                   {Auto, 1000}, {Auto, 32128}, {Heap, 8},
                                                   {Radix, 50},  {Radix, 1000}, {Sort, 50}};
    for (const auto& [algorithm, k] : cases) {
        for (const bool largest : {true, false}) {
            SCOPED_TRACE(MakeMessage(TopKAlgorithmName(algorithm), ", k ", k, ", largest ", largest));
            const Selection want = ReferenceTopK(ToRows(recording.logits), k, largest);
            const TopKResult got =
                TopK(logits, -1, k, {.largest = largest, .indexType = X_INT64, .algorithm = algorithm});
            EXPECT_TRUE(ToRows(got.values).bytes == want.values.bytes);
            EXPECT_TRUE(ToRows(got.index).bytes == want.index.bytes);
        }
    }
}

// TopK's words, a search's translation and Sample's words, one after the other.
std::vector<std::int64_t> Decode(const XTensor& logits, const Context& context) {
    const std::int64_t steps = logits.GetDim(0);
    const std::int64_t words = logits.GetDim(1);
    const TopKResult best = TopK(logits, -1, 1, {.indexType = X_INT64, .context = context});
    const SampleResult drawn =
        Sample(logits, {.topP = 0.9F, .seed = 1, .indexType = X_INT64, .context = context});
    BeamSearch search(1, words, logits.devID, {.beams = 4, .maxLength = steps, .context = context});
    for (std::int64_t step = 0; step < steps; ++step)
        search.Step(WrapStrided(SelectView(logits, 0, step).data, {4, words}, {0, 1}, X_FLOAT, logits.devID));
    const std::vector<std::int64_t> translation = search.Results().at(0).at(0).words;
    context.Synchronize();
    std::vector<std::int64_t> all = best.index.ToVector<std::int64_t>();
    EXPECT_EQ(translation, all);  // recorded logits do not depend on the beam, so the best words win
    for (const std::int64_t word : drawn.words.ToVector<std::int64_t>()) all.push_back(word);
    return all;
}

TEST_P(RealLogits, ABadRequestDisturbsNoOther) {
    const XTensor logits = CopyToDevice(recording.logits, devID);
    XTensor spoilt = recording.logits;
    spoilt.Set2D(std::nanf(""), 5, 1000);
    spoilt.SetDevice(devID);
    const std::vector<std::int64_t> alone = Decode(recording.logits, {});

    std::atomic<int> badRequests = 0;
    const std::jthread neighbour([&](const std::stop_token& stop) {
        const Context context{.stream = Stream::Create(devID)};
        for (; !stop.stop_requested(); ++badRequests) {
            EXPECT_EQ(FaultOf(
                          devID, [&] { Sample(spoilt, {.context = context}); }, context),
                      (Fault{"Sample", "logits", kFaultScore, 5}));
            BeamSearch search(8, spoilt.GetDim(1), devID, {.beams = 1, .context = context});
            EXPECT_EQ(FaultThrownBy([&] { search.Step(spoilt), std::ignore = search.IsDone(); }),
                      (Fault{"BeamSearch", "logits", kFaultScore, 5}));
        }
    });
    const Context context{.stream = Stream::Create(devID)};
    for (int round = 0; round < 5 || badRequests < 5; ++round) ASSERT_EQ(Decode(logits, context), alone);
}

// The translation is the model's own, and the probabilities are NumPy's.
TEST_P(RealLogits, TheDemoShowsTheNextWords) {
    std::ostringstream out;
    demo::ShowNextWords(recording, devID, out);
    EXPECT_THAT(out.str(), StartsWith("English: We are looking for the best words.\n"));
    EXPECT_THAT(out.str(), ContainsRegex("3: +58.6% ▁die +27.4% ▁nach +1.1% ▁das +1.0% ▁für +0.7% ▁\n"));
    EXPECT_THAT(out.str(), EndsWith("German: Wir suchen die besten Worte.\n"));
}

class RecordingFiles : public testing::Test {
protected:
    RecordingFiles() {
        const float logits[] = {1, 2, 3};
        WriteNpy(folder.Path("logits.npy"), WrapTensor(logits, {1, 3}));
        folder.Write("source.txt", "Yes.\n");
    }
    demo::Recording Read() const { return demo::ReadRecording(folder.Path()); }

    TempFolder folder;
};

TEST_F(RecordingFiles, MayHaveBeenSavedOnWindows) {
    folder.Write("vocabulary.txt", "\xEF\xBB\xBF<pad>\r\n▁Ja \r\n.\r\n\r\n");
    EXPECT_THAT(Read().pieces, ElementsAre("<pad>", "▁Ja", "."));
}

TEST_F(RecordingFiles, MustAllBeThereAndAgree) {
    const auto read = [this] { Read(); };
    EXPECT_THAT(read, ThrowsMessage<IOError>(ContainsRegex("cannot open .*vocabulary.txt")));
    folder.Write("vocabulary.txt", "\n");
    EXPECT_THAT(read, ThrowsMessage<IOError>(HasSubstr("has no text")));
    folder.Write("vocabulary.txt", std::string("\xFF\xFEx\0", 4));
    EXPECT_THAT(read, ThrowsMessage<IOError>(HasSubstr("is not UTF-8")));
    folder.Write("vocabulary.txt", "a\nb\n");
    EXPECT_THAT(read, ThrowsMessage<IOError>(HasSubstr("should be [steps, 2], but it is [1, 3]")));
}

}  // namespace
}  // namespace kbest::test
