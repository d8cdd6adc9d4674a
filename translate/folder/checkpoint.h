// The tensors of a model folder, in one file or in shards.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "folder/safetensors.h"

namespace kbest::translate {

struct Checkpoint {
    std::string fileName;  // of the one file, or of the shards' index
    std::vector<StoredTensor> tensors;
};

// Reads and checks the headers alone.
Checkpoint OpenCheckpoint(const std::filesystem::path& folder);

}  // namespace kbest::translate
