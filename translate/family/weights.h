// Finds each of a Model's weights among a checkpoint's tensors.
#pragma once

#include <kbest/model.h>

#include <map>
#include <string>

#include "family/family.h"
#include "folder/checkpoint.h"

namespace kbest::translate {

struct MatchedWeights {
    ModelSpec spec;  // with learned positions where the checkpoint stores its sinusoids
    std::map<std::string, StoredTensor> tensors;  // by the names that a WeightSource is asked for
};

// Throws IOError if a tensor is missing, has another shape than config.json implies, or is left over. It maps
// nothing, so a model that does not fit in memory gets the same message.
MatchedWeights MatchWeights(const Family& family, const Architecture& architecture,
                            const Checkpoint& checkpoint);

}  // namespace kbest::translate
