#include "folder/checkpoint.h"

#include <map>
#include <set>
#include <utility>

#include "folder/json.h"

namespace kbest::translate {
namespace {

// The names of the tensors that the index puts in each shard.
std::map<std::string, std::set<std::string>> ReadIndex(const std::filesystem::path& path) {
    const JsonObject shardOf = JsonObject::Read(path).Object("weight_map");
    std::map<std::string, std::set<std::string>> shards;
    for (const std::string& tensor : shardOf.Names()) {
        const std::string shard = *shardOf.Text(tensor);
        // The name must stay in the folder. The file may still be a link, as in the hub's cache.
        const bool isPath = shard.find('/') != std::string::npos || shard.find('\0') != std::string::npos;
        if (isPath || !shard.ends_with(".safetensors"))
            shardOf.Fail(tensor, "the name of a .safetensors file in the same folder");
        shards[shard].insert(tensor);
    }
    return shards;
}

Checkpoint OpenShards(const std::filesystem::path& index) {
    Checkpoint checkpoint{index.string(), {}};
    std::int64_t headerBudget = kMaxJsonBytes;
    for (auto& [shard, expected] : ReadIndex(index)) {
        const auto file = std::make_shared<const File>(index.parent_path() / shard);
        for (StoredTensor& tensor : ListSafetensors(file, headerBudget)) {
            if (expected.erase(tensor.name) == 0) {
                FailToRead(file->Name(), "it has tensor ", Quote(tensor.name), ", which ",
                           index.filename().string(), " does not put there");
            }
            checkpoint.tensors.push_back(std::move(tensor));
        }
        if (!expected.empty()) {
            FailToRead(file->Name(), "it lacks tensor ", Quote(*expected.begin()), ", which ",
                       index.filename().string(), " puts there");
        }
    }
    return checkpoint;
}

// One word for a POSIX shell.
std::string ShellWord(const std::string& text) {
    std::string word = "'";
    for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return word + "'";
}

[[noreturn]] void FailForPickle(const std::filesystem::path& folder, const char* name) {
    FailToRead((folder / name).string(),
               "kbest reads only safetensors. This line saves the model anew, in the same folder:\n"
               "python -c 'import sys, transformers; transformers.AutoModelForSeq2SeqLM"
               ".from_pretrained(sys.argv[1]).save_pretrained(sys.argv[1])' ",
               ShellWord(folder.string()));
}

}  // namespace

Checkpoint OpenCheckpoint(const std::filesystem::path& folder) {
    // With PEFT installed, Transformers applies such an adapter, so the weights alone would give other
    // results.
    if (const std::filesystem::path adapter = folder / "adapter_config.json"; IsPresent(adapter))
        FailToRead(adapter.string(),
                   "kbest applies no adapter. Merge it with PEFT's merge_and_unload(), and save that model");
    const std::filesystem::path whole = folder / "model.safetensors";
    if (!IsPresent(whole)) {
        const std::filesystem::path index = folder / "model.safetensors.index.json";
        if (IsPresent(index)) return OpenShards(index);
        for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
            if (IsPresent(folder / name)) FailForPickle(folder, name);
        }
    }
    std::int64_t headerBudget = kMaxJsonBytes;
    return {whole.string(), ListSafetensors(std::make_shared<const File>(whole), headerBudget)};
}

}  // namespace kbest::translate
