#include "transformer/model/deferred_norms.h"

#include <kbest/memory.h>
#include <kbest/tensor_init.h>

#include <algorithm>
#include <cmath>

#include "core/arguments.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

struct Block {
    const norm::Norm* norm;
    std::vector<dense::Linear*> readers;  // of the stream
    dense::DeferredNorm* next;
};

std::vector<Block> BlocksOf(StackWeights& stack) {
    std::vector<Block> blocks;
    for (auto& [self, source, feedForward, connectionNorm] : stack.layers) {
        blocks.push_back({&self.norm, {&self.query, &self.key, &self.value}, &self.nextNorm});
        blocks.push_back({&source.norm, {&source.query}, &source.nextNorm});
        blocks.push_back(
            {&feedForward.norm, {&feedForward.expand, &feedForward.gate}, &feedForward.nextNorm});
    }
    for (Block& block : blocks)
        std::erase_if(block.readers, [](const dense::Linear* reader) { return !reader->weight.IsPresent(); });
    std::erase_if(blocks, [](const Block& block) { return block.readers.empty(); });
    return blocks;
}

// The gains become at most a sixteenth. So float16 holds a stream of up to a million, and its subnormal
// numbers still resolve a millionth. It is 0 for gains that are all zero, or not all finite.
float GainScaleOf(const Weights& model, const norm::Norm& norm, const Context& context) {
    constexpr int kHeadroomBits = 4;
    std::vector<float> gains(model.spec.width);
    XMemCopy(gains.data(), -1, norm.gain.Bytes(0), model.options.devID, gains.size() * sizeof(float),
             context.stream);
    float greatest = 0;
    for (const float gain : gains) {
        if (!std::isfinite(gain)) return 0;
        greatest = std::max(greatest, std::abs(gain + norm.gainOffset));
    }
    return greatest > 0x1p-64F && greatest < 0x1p64F
               ? std::ldexp(1.0F, -std::ilogb(greatest) - 1 - kHeadroomBits)
               : 0;
}

// The product of the weights and a vector, which the model keeps.
const float* Multiply(Weights& model, const dense::Weight& weight, const core::Row& vector,
                      const Context& context) {
    if (vector.data == nullptr) return nullptr;
    const XTensor& sums = model.storage.emplace_back(
        MakeTensor({1, weight.Outputs()}, X_FLOAT, model.options.devID, context, kModel));
    const dense::Problem problem{
        .input = core::Table::Dense(vector.Bytes(0), vector.type, 1, 1, weight.Inputs()),
        .parts = {{weight}},
        .output = core::TableOf(sums, 1)};
    core::Stages::Run(core::Arguments(kModel, {&sums, "a product"}, context),
                      [&](core::Stages& stages) { dense::Apply(stages, problem); });
    return static_cast<const float*>(sums.data);
}

void DeferNormsOf(Weights& model, const StackSpec& spec, StackWeights& stack, const Context& context) {
    if (spec.hasDenseConnections) return;
    const std::vector<Block> blocks = BlocksOf(stack);
    for (std::size_t i = 1; i < blocks.size(); ++i) {
        const norm::Norm& norm = *blocks[spec.isPreNorm ? i : i - 1].norm;
        const bool isCentred = norm.kind != NormKind::Rms;
        const bool isGated = blocks[i].readers.size() == 2;
        if (norm.kind == NormKind::LayerL1 || (isCentred && (isGated || norm.gainOffset != 0))) continue;
        *blocks[i - 1].next = {norm, GainScaleOf(model, norm, context)};
        for (dense::Linear* const reader : blocks[i].readers) {
            if (isCentred) reader->gainSums = Multiply(model, reader->weight, norm.gain, context);
            reader->shiftSums = Multiply(model, reader->weight, norm.shift, context);
        }
    }
}

}  // namespace

void DeferNorms(Weights& model, const Context& context) {
    if (model.options.borrowsWeights || model.ActivationType() == X_FLOAT ||
        model.spec.width % dense::kDeferredWidthMultiple != 0)
        return;
    DeferNormsOf(model, model.spec.encoder, model.encoder, context);
    DeferNormsOf(model, model.spec.decoder, model.decoder, context);
    context.stream.Synchronize();
}

}  // namespace kbest::transformer
