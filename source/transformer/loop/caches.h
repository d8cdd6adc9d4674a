// The keys and values of the running sentences, and the budget that bounds them.
#pragma once

#include <kbest/generator.h>

#include <memory>
#include <vector>

#include "transformer/model/weights.h"

namespace kbest::transformer {

// What a checked request's caches would take at its maximum length. A sentence starts only when that much is
// left of the budget, so one that has started can always finish.
std::size_t MostCacheBytes(const Weights& model, const Request& request, std::int64_t beams);

// The part of that which is its source's.
std::size_t SourceCacheBytes(const Weights& model, std::size_t tokens);

// Counts as used during this object's life.
class Reservation {
public:
    Reservation(std::size_t& used, std::size_t bytes) : used_(used), bytes_(bytes) { used_ += bytes_; }
    ~Reservation() { used_ -= bytes_; }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

private:
    std::size_t& used_;
    std::size_t bytes_;
};

// The sources of one pass of the encoder, as [layers, tokens, keys and values]. Their sentences own it
// together, and all beams of a sentence read the same keys.
class SourceCache {
public:
    SourceCache(const Weights& model, std::int64_t tokens, const Context& context, std::size_t& used);

    [[nodiscard]] void* Data() const { return memory_.data; }
    [[nodiscard]] attention::Span SpanOf(std::int64_t firstToken, std::int64_t tokens) const;

private:
    Reservation reservation_;
    XTensor memory_;
};

// One sentence's own keys and values, as [layers, positions, beams, keys and values].
//
// Nothing moves when a beam continues another. Instead, an ancestry table says for each beam and position
// which beam wrote it. There are two such tables, for even and odd positions, as [2, beams, positions].
class BeamCache {
public:
    BeamCache(const Weights& model, const Request& request, int beams, const Context& context,
              std::size_t& used);

    // Makes room for this position, once all earlier ones have been enqueued. The memory may move, in the
    // stream's order.
    void Reach(std::int64_t position);

    // With its count and position yet to be set. Its ancestry is null for one beam.
    [[nodiscard]] attention::Span FirstBeam() const;
    [[nodiscard]] int Positions() const { return static_cast<int>(memory_.dimSize[1]); }

private:
    void Resize(std::int64_t positions);

    const Weights& model_;
    const Context& context_;
    int beams_;
    std::int64_t mostPositions_;
    Reservation reservation_;
    XTensor memory_;
    XTensor ancestry_;
};

}  // namespace kbest::transformer
