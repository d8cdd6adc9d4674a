// A folder's generation settings, in a Generator's terms.
#pragma once

#include <kbest/search_settings.h>

#include <cstdint>
#include <optional>

#include "folder/json.h"

namespace kbest::translate {

struct FolderSettings {
    SearchSettings search;  // without its beams and its sampling, which also depend on a call's options
    std::optional<std::int64_t> beams;

    bool samples = false;
    SamplingSettings sampling;
    // What to throw if a call turns sampling on, when the folder has a filter that kbest lacks.
    std::optional<InvalidArgument> samplingError;

    std::optional<std::int64_t> maxLength;
    std::int64_t minLength = 0;
    std::optional<std::int64_t> firstWord;
    std::int64_t sourceNgramSize =
        0;  // no run of this many source tokens may be repeated; 0 for no such rule
};

// `fields` is generation_config.json, or the model's config.json in a folder without one. `vocabulary` is the
// decoder's.
FolderSettings ReadFolderSettings(const JsonObject& fields, bool isModelConfig, std::int64_t vocabulary);

}  // namespace kbest::translate
