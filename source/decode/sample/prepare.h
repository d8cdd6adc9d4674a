// The stages before a draw. They find the model's own log-probabilities, and then adjust the logits by the
// bias, the bans and the penalties.
#pragma once

#include <kbest/sample.h>

#include "core/arguments.h"
#include "decode/sample/penalties.h"

namespace kbest::sampling {

// Checks a tensor with a setting for each row, or one for all. Null gives an absent table.
Table ReadSetting(core::Arguments& arguments, core::Named named, core::Types types, std::int64_t rows);

// Fails if a tensor of settings comes with a scalar that is not at its default.
template <class T>
void CheckNotReplaced(const core::Arguments& arguments, const char* name, T value, T byDefault,
                      core::Named tensor) {
    if (tensor.tensor == nullptr || value == byDefault) return;
    arguments.Fail(name, " is ", value, " but ", tensor.name, " is given too, which replaces it");
}

class Preparation {
public:
    // Checks the options that it uses. `rows` is the shape of one value for each row.
    Preparation(core::Arguments& arguments, const SampleOptions& options, const Shape& rows);

    // `problem` comes with the caller's logits. It receives the logits to draw from, and whatever else the
    // draw needs from these stages. Adjusted logits go to scratch, unless a dense f32 table is given for
    // them.
    void Run(core::Stages& stages, Problem& problem, const Table& adjusted = {}) const;

private:
    void ReadPenalties(core::Arguments& arguments, const SampleOptions& options, std::int64_t rows);
    void ReadOutputs(core::Arguments& arguments, const SampleOptions& options, const Shape& rows);
    void FindModelLogProbs(core::Stages& stages, beam::Problem step, Problem& problem) const;

    decode::WordRules rules_;
    Penalties penalties_;
    Table modelLogProbs_;
    Table bestLogProbs_;
    Table bestWords_;
};

}  // namespace kbest::sampling
