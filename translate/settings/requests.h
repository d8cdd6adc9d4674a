// Puts a call's options over the folder's settings.
#pragma once

#include <kbest/translate_options.h>

#include <vector>

#include "settings/folder_settings.h"

namespace kbest::translate {

// Throws unless the list `name` has as many entries as the call has of `each`.
void CheckCount(const char* name, std::size_t entries, std::size_t wanted, const char* each = "sentence");

SearchSettings MakeSettings(const FolderSettings& folder, const TranslateOptions& options);

// The Generator checks the tokens and the lengths.
std::vector<Request> MakeRequests(const FolderSettings& folder, const ModelSpec& spec,
                                  const std::vector<Phrase>& sources, const TranslateOptions& options);

// A text has any number of sentences, so a call on text takes no list with an entry for each.
void RefuseSentenceLists(const TranslateOptions& options);

SearchSettings MakeScoringSettings(const FolderSettings& folder, const TranslateOptions& options);

std::vector<Request> MakeScoringRequests(const std::vector<Phrase>& sources,
                                         const std::vector<Phrase>& targets);

}  // namespace kbest::translate
