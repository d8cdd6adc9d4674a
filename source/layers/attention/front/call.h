// What the fronts of Attention and AttentionStep share.
#pragma once

#include <kbest/attention.h>

#include <optional>

#include "core/arguments.h"
#include "layers/attention/stage.h"

namespace kbest::attention {

// The tensors and settings that both operators have.
struct Inputs {
    const XTensor* queries;
    const XTensor* keys;
    const XTensor* values;
    std::optional<float> scale;
    std::int64_t window;
    RelativePositions relative;
};

class Call : public core::Arguments {
public:
    // The queries have `order` axes, of which messages call those before the heads by `rowAxes`.
    Call(const char* op, const Inputs& inputs, int order, const char* rowAxes, const Context& context);

    // Against kMaxAttentionTokens.
    void CheckCount(const char* what, std::int64_t count) const;

    // Begins the work. The problem still lacks its output, its spans and its memory. `areBucketsGood` gets
    // the address of that verdict on the device, or null.
    Problem Describe(core::Stages& stages, const int*& areBucketsGood) const;

private:
    void ReadKeys(const char* rowAxes);
    void ReadRelative();

    Inputs inputs_;
    std::int64_t heads_ = 0;
    std::int64_t headWidth_ = 0;
    std::int64_t tableRows_ = 0;
    std::int64_t distances_ = 1;
};

// Keys and values as the backends take them: with the same strides, and each position's heads dense. They lie
// where the caller keeps them, or else in copies.
class KeyValues {
public:
    KeyValues(core::Stages& stages, const XTensor& keys, const XTensor& values);

    [[nodiscard]] std::int64_t ByteStride(int axis) const;
    // The axis before the heads holds the positions, and the one before that, if any, the beams.
    [[nodiscard]] Memory Describe() const;
    void Store(const core::Stages& stages, XTensor& keys, XTensor& values) const;

private:
    XTensor keyCopy_;
    XTensor valueCopy_;
    const XTensor* keys_;
    const XTensor* values_;
};

}  // namespace kbest::attention
