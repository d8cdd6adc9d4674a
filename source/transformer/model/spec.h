// The checks of a model's spec and options, and the sizes that follow from them.
#pragma once

#include <kbest/model.h>

namespace kbest::transformer {

inline constexpr const char* kModel = "Model";

// Each returns its argument with the defaults filled in, or throws InvalidArgument.
ModelSpec CheckedSpec(ModelSpec spec);
ModelOptions CheckedOptions(ModelOptions options);

inline bool HasSource(const ModelSpec& spec) { return spec.decoder.sourceAttention.heads > 0; }

inline std::int64_t QueryWidth(const AttentionSpec& spec) { return spec.heads * spec.headWidth; }
inline std::int64_t KeyWidth(const AttentionSpec& spec) { return spec.keyHeads * spec.headWidth; }

inline std::int64_t MostPositions(const StackSpec& stack) {
    return stack.maxPositions > 0 ? stack.maxPositions : kMaxPositions;
}

}  // namespace kbest::transformer
