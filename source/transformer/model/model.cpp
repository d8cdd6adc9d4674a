// Model's public class. Its parts:
//   spec       the checks of the spec and the options
//   weights    the tensors that a spec asks for, and their form on the device
//   loader     fetching, copying and packing them
//   positions  the tables that a model computes
#include <kbest/model.h>

#include "core/check.h"
#include "transformer/model/spec.h"
#include "transformer/model/weights.h"

namespace kbest {

Model::Model(const ModelSpec& spec, const WeightSource& source, const ModelOptions& options) {
    if (!source) core::Fail(transformer::kModel, "the weight source is an empty function");
    weights_ = std::make_shared<transformer::Weights>(transformer::CheckedSpec(spec),
                                                      transformer::CheckedOptions(options), source);
}

const ModelSpec& Model::Spec() const { return weights_->spec; }
const ModelOptions& Model::Options() const { return weights_->options; }

}  // namespace kbest
