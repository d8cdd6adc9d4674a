#include "transformer/loop/caches.h"

#include <kbest/memory.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>

#include "transformer/forward/forward.h"
#include "transformer/loop/checks.h"

namespace kbest::transformer {
namespace {

std::int64_t MostPositionsOf(const Request& request) {
    return std::ssize(UnpaddedPrompt(request)) - 1 + request.maxLength;
}

std::size_t BeamCacheBytes(const Weights& model, const Request& request, std::int64_t beams) {
    const StackSpec& decoder = model.spec.decoder;
    const std::size_t tokenBytes =
        decoder.layers * KeyValueBytes(model, decoder.selfAttention) + 2 * sizeof(int);
    return MostPositionsOf(request) * beams * tokenBytes;
}

// Replaces a tensor of [rows, positions, ...] by one with more positions. Of its rows, `count` from `first`
// on keep what they hold.
void Lengthen(XTensor& tensor, const Shape& shape, TENSOR_DATA_TYPE type, int devID, const Context& context,
              std::int64_t first, std::int64_t count) {
    XTensor longer = MakeTensor(shape, type, devID, context, kGenerator);
    if (tensor.order > 0) {
        const std::size_t rowBytes = tensor.strides[0] * tensor.unitSize;
        XMemCopy2D(SelectView(longer, 0, first).data, longer.strides[0] * longer.unitSize, devID,
                   SelectView(tensor, 0, first).data, rowBytes, devID, rowBytes, count, context.stream);
    }
    tensor = std::move(longer);
}

}  // namespace

std::size_t SourceCacheBytes(const Weights& model, std::size_t tokens) {
    return tokens * model.spec.decoder.layers * KeyValueBytes(model, model.spec.decoder.sourceAttention);
}

std::size_t MostCacheBytes(const Weights& model, const Request& request, std::int64_t beams) {
    return SourceCacheBytes(model, SourceLength(request)) +
           (request.target.empty() ? BeamCacheBytes(model, request, beams) : 0);
}

SourceCache::SourceCache(const Weights& model, std::int64_t tokens, const Context& context, std::size_t& used)
    : reservation_(used, SourceCacheBytes(model, tokens)),
      memory_(MakeTensor(
          {model.spec.decoder.layers, tokens, KeyValueBytes(model, model.spec.decoder.sourceAttention)},
          X_INT8, model.options.devID, context, kGenerator)) {}

attention::Span SourceCache::SpanOf(std::int64_t firstToken, std::int64_t tokens) const {
    return {.start = reinterpret_cast<std::uintptr_t>(memory_.data) + firstToken * memory_.strides[1],
            .layerStride = memory_.strides[0],
            .count = static_cast<int>(tokens)};
}

BeamCache::BeamCache(const Weights& model, const Request& request, int beams, const Context& context,
                     std::size_t& used)
    : model_(model),
      context_(context),
      beams_(beams),
      mostPositions_(MostPositionsOf(request)),
      reservation_(used, BeamCacheBytes(model, request, beams)) {
    // Few translations are much longer than their sources, while the maximum length is often many times that.
    // A source of audio says little about the length of its text, so its share is bounded.
    constexpr std::int64_t kSpare = 16;
    constexpr std::int64_t kMostAtFirst = 160;
    const std::int64_t likely = std::max<std::int64_t>({std::min(SourceLength(request) * 5 / 4, kMostAtFirst),
                                                        std::ssize(request.prefix), request.minLength});
    Resize(std::ssize(UnpaddedPrompt(request)) + likely + kSpare);
}

void BeamCache::Reach(std::int64_t position) {
    if (position >= Positions()) Resize(2 * position);
}

void BeamCache::Resize(std::int64_t positions) {
    const StackSpec& decoder = model_.spec.decoder;
    const int devID = model_.options.devID;
    positions = std::min(positions, mostPositions_);
    // Only the last position's ancestry is whole, and the next step reads no other.
    const std::int64_t lastTable = (Positions() + 1) % 2;
    Lengthen(memory_, {decoder.layers, positions, beams_ * KeyValueBytes(model_, decoder.selfAttention)},
             X_INT8, devID, context_, 0, decoder.layers);
    if (beams_ > 1)
        Lengthen(ancestry_, {std::int64_t{2} * beams_, positions}, X_INT, devID, context_, lastTable * beams_,
                 beams_);
}

attention::Span BeamCache::FirstBeam() const {
    return {.start = reinterpret_cast<std::uintptr_t>(memory_.data),
            .layerStride = memory_.strides[0],
            .ancestry = static_cast<const int*>(ancestry_.data)};
}

}  // namespace kbest::transformer
