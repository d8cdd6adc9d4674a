// The forms in which a folder's files come, and what loading leaves in memory.
#include <gmock/gmock.h>

#include <cmath>

#include "folder/json.h"
#include "folder/safetensors.h"
#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::files {

namespace fs = std::filesystem;

bool IsMapped(const std::string& path) {
    return ReadFile("/proc/self/maps").find(fs::canonical(path).string()) != std::string::npos;
}

translate::StoredTensor OnlyTensor(const std::string& path) {
    std::int64_t budget = translate::kMaxJsonBytes;
    return translate::ListSafetensors(std::make_shared<const translate::File>(path), budget).at(0);
}

TEST(FolderFiles, EveryFloatTypeLoadsAtAnyAlignment) {
    const TinyFolder folder;
    const std::vector<float> expected = folder.ExpectedScores();
    for (const char* type : {"F64", "F32", "F16", "BF16", "F8_E4M3", "F8_E5M2"}) {
        for (const int misalignment : {0, 1, 6}) {
            folder.Write("model.safetensors", Serialise(folder.tensors, type).Join(misalignment));
            EXPECT_EQ(folder.Scores(), expected) << type << ", " << misalignment;
        }
    }
}

TEST(FolderFiles, E4M3HasSubnormalsAndNoInfinity) {
    const TempFolder folder;
    const SafetensorsParts parts{
        Json::parse(R"({"x": {"dtype": "F8_E4M3", "shape": [7], "data_offsets": [0, 7]}})"),
        {"\x00\x01\x87\x08\x78\xFE\x7F", 7}};
    const XTensor tensor = translate::Load(OnlyTensor(folder.Write("x", parts.Join())));
    const float expected[] = {0, 0x1p-9F, -7 * 0x1p-9F, 0x1p-6F, 256, -448};
    for (int i = 0; i < 6; ++i) EXPECT_EQ(tensor.Get(i), expected[i]);
    EXPECT_TRUE(std::isnan(tensor.Get(6)));
}

TEST(FolderFiles, ShardsLoadThroughLinks) {
    const TinyFolder folder("mt5");
    folder.SaveShards();
    const TempFolder snapshot;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder.Path())) {
        const std::string name = entry.path().filename();
        fs::rename(entry.path(), snapshot.Path(name));
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(snapshot.Path()))
        fs::create_symlink(entry.path(), folder.Path(entry.path().filename()));
    EXPECT_EQ(folder.Scores(), folder.ExpectedScores());
}

TEST(FolderFiles, JsonMayComeFromWindowsOrFromPython) {
    const TinyFolder folder;
    std::string text =
        "\xEF\xBB\xBF{\r\n\"init_std\": NaN, \"prefix\": \"\\\" NaN [\\\\\",\r\n"
        "\"dropout\": [Infinity, -Infinity, -1],";
    for (const char letter : folder.config.dump(2).substr(1))
        text += letter == '\n' ? "\r\n" : std::string{letter};
    folder.Write("config.json", text);
    EXPECT_EQ(folder.Scores(), folder.ExpectedScores());

    folder.Write("generation_config.json", R"({"decoder_start_token_id": 3.0, "length_penalty": -Infinity})");
    EXPECT_ERROR(IOError, folder.Open(), R"("length_penalty" is "-Infinity" but must be a finite number)");
}

TEST(FolderFiles, ATensorsPagesGoWithItsLastView) {
    const TempFolder folder;
    const TinyTensor written = RandomTensor({3, 5}, 1);
    const std::string path = folder.Write("x", Serialise({{"x", written}}).Join());
    XTensor row = SelectView(translate::Load(OnlyTensor(path)), 0, 2);
    EXPECT_TRUE(IsMapped(path));
    EXPECT_EQ(row.Get(4), written.items.back());
    row = XTensor();
    EXPECT_FALSE(IsMapped(path));
}

TEST(FolderFiles, TheModelDoesNotDependOnThem) {
    const TinyFolder folder;
    const auto openFiles = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
    const Hypothesis expected = folder.Open().TranslateTokens({{4, 5, 2}})[0].hypotheses.at(0);
    const auto before = openFiles();
    const Translator translator = folder.Open();
    EXPECT_EQ(openFiles(), before);
    EXPECT_FALSE(IsMapped(folder.Path("model.safetensors")));
    folder.Write("model.safetensors", "");
    EXPECT_EQ(translator.TranslateTokens({{4, 5, 2}})[0].hypotheses.at(0).wordScores, expected.wordScores);
}

}  // namespace kbest::test::files
