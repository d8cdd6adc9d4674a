// Model folders of every family, with odd sizes and random weights, which a test may change before it saves.
#pragma once

#include <kbest/translator.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/files.h"

namespace kbest::test {

using Json = nlohmann::json;

struct TinyTensor {
    Shape shape;
    std::vector<float> items;  // which every float type holds exactly
    std::string modelName;     // what a Model calls it
};

using TinyTensors = std::map<std::string, TinyTensor>;

TinyTensor RandomTensor(const Shape& shape, unsigned seed, const std::string& modelName = "");

// The header, and the bytes that follow it.
struct SafetensorsParts {
    Json header = Json::object();
    std::string data = {};

    // The data starts `misalignment` bytes past a multiple of 8.
    std::string Join(int misalignment = 0) const;
};

SafetensorsParts Serialise(const TinyTensors& tensors, const std::string& type = "F32");

class TinyFolder : public TempFolder {
public:
    static constexpr std::int64_t kWords = 37;
    static constexpr std::int64_t kWidth = 12;
    static constexpr std::int64_t kPositions = 24;
    static constexpr std::int64_t kStart = 3;
    static constexpr std::int64_t kEnd = 2;

    explicit TinyFolder(const std::string& modelType = "bart");

    // Writes `config`, `settings` unless it is null, and `tensors`.
    void Save() const;
    // Writes `tensors` as three shards and their index, in place of the one file. Returns the index.
    Json SaveShards() const;

    // Opens what is there.
    Translator Open(const TranslatorOptions& options = {.device = "cpu"}) const;
    Translator SaveAndOpen() const;

    // Tells how the folder's model scores a sentence, in which each of its weights has a part.
    std::vector<float> Scores(int devID = -1) const;
    // The same from `spec` and the tensors' modelName, with no loader.
    std::vector<float> ExpectedScores(int devID = -1) const;

    Json config;
    Json settings = {{"decoder_start_token_id", kStart}, {"eos_token_id", kEnd}};
    TinyTensors tensors;
    ModelSpec spec;

private:
    void Add(const std::string& name, const std::string& modelName, const Shape& shape);
    void AddModule(const std::string& name, const std::string& modelName, const Shape& shape);
    void MakeBartLike(const std::string& modelType);
    void MakeT5Like(const std::string& modelType);
};

}  // namespace kbest::test
