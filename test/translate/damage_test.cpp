// Truncated, lying and mismatched folders.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "folder/json.h"
#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::damage {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kTensor = "model.decoder.layers.1.fc1.bias";  // of 19 floats

// Allows the process 1 GiB more of address space than it has.
class AddressSpaceCap {
public:
    AddressSpaceCap() {
        getrlimit(RLIMIT_AS, &before_);
        const rlim_t inUse = std::stoull(ReadFile("/proc/self/statm")) * getpagesize();
        const rlimit cap{std::min(inUse + (rlim_t{1} << 30), before_.rlim_max), before_.rlim_max};
        EXPECT_EQ(setrlimit(RLIMIT_AS, &cap), 0);
    }
    ~AddressSpaceCap() { setrlimit(RLIMIT_AS, &before_); }

private:
    rlimit before_ = {};
};

class DamagedFolder : public testing::Test {
protected:
    void ExpectNames(const std::string& file, const std::string& cause) const {
        const AddressSpaceCap cap;
        EXPECT_THAT(ErrorOf<IOError>([&] { folder.Open(); }),
                    AllOf(HasSubstr(file + ": "), HasSubstr(cause)));
    }

    void ExpectEntryRefused(const std::string& change, const std::string& cause) const {
        SafetensorsParts parts = Serialise(folder.tensors);
        parts.header[kTensor].merge_patch(Json::parse(change));
        folder.Write(kWeights, parts.Join());
        ExpectNames(kWeights, kTensor);
        ExpectNames(kWeights, cause);
    }

    void ExpectConfigRefused(const std::string& change, const std::string& file,
                             const std::string& cause) const {
        Json config = folder.config;
        config.update(Json::parse(change));
        folder.Write("config.json", config.dump());
        ExpectNames(file, cause);
    }

    TinyFolder folder;
};

TEST_F(DamagedFolder, EachFileMustBeARegularOne) {
    for (const char* name : {"config.json", "generation_config.json", kWeights}) {
        const std::string path = folder.Path(name);
        fs::remove(path);
        if (!std::string_view(name).starts_with("generation")) ExpectNames(name, "No such file");
        ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
        ExpectNames(name, "not a regular file");
        fs::remove(path);
        fs::create_directory(path);
        ExpectNames(name, "it is a directory");
        fs::remove(path);
        fs::create_symlink("gone", path);
        ExpectNames(name, "a link to nothing");
        fs::remove(path);
        folder.Save();
    }
    EXPECT_ERROR(IOError, Translator(folder.Path(kWeights)), "it must be a model's folder");
    EXPECT_ERROR(IOError, Translator(folder.Path("gone")), "gone: it must be a model's folder: No such file");
    EXPECT_ERROR(IOError, Translator("Helsinki-NLP/opus-mt-en-de"), "`hf download NAME` prints its folder");
    EXPECT_ERROR(IOError, Translator(folder.Path() + '\0'), "zero byte");
}

TEST_F(DamagedFolder, PickledWeightsGetTheLineThatSavesThemAnew) {
    fs::rename(folder.Path(kWeights), folder.Path("pytorch_model.bin"));
    ExpectNames("pytorch_model.bin", "save_pretrained(sys.argv[1])' '" + folder.Path() + "'");
}

TEST_F(DamagedFolder, AnAdapterIsNotLeftOutInSilence) {
    folder.Write("adapter_config.json", "{}");
    ExpectNames("adapter_config.json", "merge_and_unload()");
}

TEST_F(DamagedFolder, JsonMustBeWholeAndOfASaneSize) {
    const auto expect = [&](const std::string& text, const char* cause) {
        folder.Write("config.json", text);
        ExpectNames("config.json", cause);
    };
    expect("", "unexpected end of input");
    expect("{\"a\": 1,\n}", "line 2, column 1");
    expect("{\"a\": \"\xFF\"}", "ill-formed UTF-8 byte; last read: '\"?'");
    expect({"{\0}\0", 4}, "not JSON in UTF-8");
    expect("{\"a\": 1e999}", "number overflow");
    expect("[]", "must be an object");
    expect("{}", "\"model_type\" is missing");
    expect(std::string(1 << 20, '['), "nested more than 64 deep");
    expect(std::string(1 << 20, ','), "more than 524288 values");
    fs::resize_file(folder.Path("config.json"), std::int64_t{8} << 30);
    ExpectNames("config.json", "8589934592 bytes but the limit is 16777216");
}

TEST_F(DamagedFolder, WeightsMustBeWhole) {
    const std::string bytes = ReadFile(folder.Path(kWeights));
    const auto expect = [&](const std::string& changed, const char* cause) {
        folder.Write(kWeights, changed);
        ExpectNames(kWeights, cause);
    };
    expect(bytes.substr(0, 7), "truncated: it has only 7 bytes");
    expect(bytes.substr(0, 100), "truncated, or is not safetensors");
    expect(bytes.substr(0, bytes.size() - 1), "truncated: tensor \"model.shared.weight\" ends at byte");
    expect(bytes + "more", "its last 4 bytes belong to no tensor");
    expect(std::string(8, '\xFF') + bytes.substr(8), "claims 18446744073709551615 bytes");
    expect("version 1 of a pointer\n", "git lfs pull");
    folder.Write(kWeights, {"\0\0\0\0\1\0\0\0", 8});
    fs::resize_file(folder.Path(kWeights), std::int64_t{8} << 30);
    ExpectNames(kWeights, "its header has 4294967296 bytes");
}

TEST_F(DamagedFolder, AnEntryMustTellTheTruth) {
    ExpectEntryRefused(R"({"dtype": "F33"})", "a known type");
    ExpectEntryRefused(R"({"dtype": "I32"})", "is of type I32 but must hold floats");
    ExpectEntryRefused(R"({"dtype": "F16"})", "38 bytes apart");
    ExpectEntryRefused(R"({"shape": null})", "a list of sizes");
    ExpectEntryRefused(R"({"shape": [-19]})", "-19 is not a whole number");
    ExpectEntryRefused(R"({"shape": [19, 1]})", "has shape [19, 1] but config.json calls for [19]");
    ExpectEntryRefused(R"({"shape": [4294967296, 4294967296]})", "at most 8 axes and");
    ExpectEntryRefused(R"({"shape": [19, 1, 1, 1, 1, 1, 1, 1, 1]})", "at most 8 axes and");
    ExpectEntryRefused(R"({"data_offsets": [0]})", "a start and an end");
    ExpectEntryRefused(R"({"data_offsets": [76, 0]})", "76 bytes apart");
    ExpectEntryRefused(R"({"data_offsets": [4, 80]})", "overlaps \"final_logits_bias\"");
    ExpectEntryRefused(R"({"data_offsets": [18446744073709551540, 0]})", "is not a whole number");

    SafetensorsParts parts = Serialise(folder.tensors);
    parts.header.erase(kTensor);
    folder.Write(kWeights, parts.Join());
    ExpectNames(kWeights, "the 76 bytes before tensor \"model.decoder.layers.1.fc1.weight\"");
}

TEST_F(DamagedFolder, TheConfigMustAgreeWithTheTensors) {
    ExpectConfigRefused(R"({"vocab_size": 2000000000})", kWeights, "calls for [1, 2000000000]");
    ExpectConfigRefused(R"({"decoder_ffn_dim": 1000000})", kWeights,
                        "\"model.decoder.layers.0.fc1.weight\" has");
    ExpectConfigRefused(R"({"encoder_layers": 1024})", kWeights, "lacks tensor \"model.encoder.layers.2.");
    ExpectConfigRefused(R"({"decoder_layers": 2})", kWeights, "it has tensor \"model.decoder.layers.2.");
    ExpectConfigRefused(R"({"model_type": "mbart"})", kWeights,
                        "lacks tensor \"model.encoder.layer_norm.weight");
    ExpectConfigRefused(R"({"encoder_layers": 1025})", "config.json",
                        "1025 but must be a whole number in [1, 1024]");
    ExpectConfigRefused(R"({"d_model": "12"})", "config.json",
                        "\"d_model\" is \"12\" but must be a whole number");
    ExpectConfigRefused(R"({"decoder_attention_heads": 5})", "config.json",
                        "a multiple of the 5 attention heads");
    ExpectConfigRefused(R"({"scale_embedding": "false"})", "config.json", "must be true or false");
}

TEST_F(DamagedFolder, AModelThatDoesNotFitInMemoryGetsTheSameMessage) {
    constexpr std::int64_t kWords = 100'000'000;
    constexpr std::int64_t kBytes = kWords * TinyFolder::kWidth * 4;
    folder.config["vocab_size"] = kWords;
    for (const char* name : {"final_logits_bias", "model.shared.weight"}) folder.tensors.erase(name);
    folder.tensors["model.extra"] = RandomTensor({1}, 1);
    folder.Save();
    SafetensorsParts parts = Serialise(folder.tensors);
    parts.header["model.shared.weight"] = {{"dtype", "F32"},
                                           {"shape", {kWords, TinyFolder::kWidth}},
                                           {"data_offsets", {parts.data.size(), parts.data.size() + kBytes}}};
    fs::resize_file(folder.Write(kWeights, parts.Join()), parts.Join().size() + kBytes);
    ExpectNames(kWeights, "it has tensor \"model.extra\"");
}

TEST_F(DamagedFolder, AnIndexMustAgreeWithItsShards) {
    const Json index = folder.SaveShards();
    const auto expect = [&](const char* tensor, const Json& shard, const std::string& file,
                            const char* cause) {
        Json changed = index;
        changed["weight_map"][tensor] = shard;
        folder.Write(kIndex, changed.dump());
        ExpectNames(file, cause);
    };
    const std::string home = index["weight_map"][kTensor];
    for (const std::string& shard :
         {"../" + home, folder.Path(home), std::string("config.json"), MakeMessage(home, '\0', home)})
        expect(kTensor, shard, kIndex, "the name of a .safetensors file in the same folder");
    expect(kTensor, 1, kIndex, "must be a string");
    expect(kTensor, nullptr, home,
           "\"model.decoder.layers.1.fc1.bias\", which model.safetensors.index.json does not");
    expect("more", home, home, "it lacks tensor \"more\"");
    expect("more", "a.safetensors", "a.safetensors", "No such file");
    folder.Write(kIndex, "{}");
    ExpectNames(kIndex, "\"weight_map\" is missing");
}

}  // namespace kbest::test::damage
