// What becomes of the fields that no reader has asked for. Only those that are known to be harmless pass, so
// a field of a later Transformers cannot change the result unseen.
#pragma once

#include "folder/json.h"

namespace kbest::translate {

// For config.json, once its model's fields are read. Its generation settings pass.
void RefuseOtherModelFields(const JsonObject& config);

// For the file that has the generation settings.
void RefuseOtherSettings(const JsonObject& settings);

}  // namespace kbest::translate
