#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <sstream>

#include "demo/next_words.h"
#include "demo/recording.h"
#include "files.h"
#include "support/devices.h"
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
