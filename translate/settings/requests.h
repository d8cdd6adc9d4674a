// Puts a call's options over the folder's settings.
#pragma once

#include <kbest/translator.h>

#include <vector>

#include "settings/folder_settings.h"

namespace kbest::translate {

SearchSettings MakeSettings(const FolderSettings& folder, const TranslateOptions& options);

// The Generator checks the tokens and the lengths.
std::vector<Request> MakeRequests(const FolderSettings& folder, const ModelSpec& spec,
                                  const std::vector<Phrase>& sources, const TranslateOptions& options);

SearchSettings MakeScoringSettings(const FolderSettings& folder, const TranslateOptions& options);

std::vector<Request> MakeScoringRequests(const std::vector<Phrase>& sources,
                                         const std::vector<Phrase>& targets);

}  // namespace kbest::translate
