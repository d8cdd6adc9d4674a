// The files that record_logits.py writes.
#pragma once

#include <kbest/xtensor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace kbest::demo {

struct Recording {
    std::string source;               // the sentence that was translated
    std::vector<std::string> pieces;  // the vocabulary, by index
    XTensor logits;                   // [steps, pieces], on the CPU
};

// Throws if a file is missing, or if the files do not belong together.
Recording ReadRecording(const std::filesystem::path& folder);

}  // namespace kbest::demo
