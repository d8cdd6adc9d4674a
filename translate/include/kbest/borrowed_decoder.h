// The decoder of a model that Transformers has loaded, as a Model on that model's own tensors.
#pragma once

#include <kbest/export.h>
#include <kbest/model.h>

#include <functional>
#include <string>
#include <string_view>

namespace KBEST_EXPORT kbest {

// Returns the parameter or buffer that has this name in Transformers, or an empty XTensor() if there is none.
// A model with rotary positions is also asked for "rotary_cos" and "rotary_sin", which are [positions, head
// width / 2].
using TensorFinder = std::function<XTensor(const std::string& name)>;

// `config` is the model's whole configuration, in JSON. The result has no encoder, so a request brings its
// encodedSource. Its device and type are those of the embedding, and `threads` is as in ModelOptions.
//
// Throws InvalidArgument or IOError, with the reason, for a family, a field or a tensor that kbest lacks.
Model BorrowDecoder(std::string_view config, const TensorFinder& find, int threads = 0);

}  // namespace kbest
