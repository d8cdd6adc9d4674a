#include "transformer/forward/forward.h"

#include <kbest/project.h>

#include <utility>

#include "core/for_each.h"
#include "core/math/integer.h"
#include "embed/stage.h"
#include "transformer/forward/item_steps.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

using core::Stages;
using core::Table;

core::Row IndexRow(const int* items) { return {const_cast<int*>(items), 0, 1, X_INT}; }

// Memory in which a position's values follow its keys.
attention::Memory MemoryAt(const void* keys, std::int64_t keyBytes, std::int64_t positionStride) {
    const auto address = reinterpret_cast<std::uintptr_t>(keys);
    return {.keys = address,
            .values = address + keyBytes,
            .positionStride = positionStride,
            .isAligned = (address | keyBytes | positionStride) % 16 == 0};
}

class Pass {
public:
    Pass(Stages& stages, const Weights& model, bool isEncoder, const Rows& rows)
        : stages_(stages),
          model_(model),
          spec_(isEncoder ? model.spec.encoder : model.spec.decoder),
          weights_(isEncoder ? model.encoder : model.decoder),
          rows_(rows),
          stream_{NewRows(model.spec.width, X_FLOAT)} {
        if (!spec_.isPreNorm) normalised_ = NewRows(model.spec.width, X_FLOAT);
        if (model.ActivationType() != X_FLOAT) {
            gained_ = NewRows(model.spec.width);
            for (Table& moments : moments_)
                moments = NewRows(2 * math::CeilDiv(model.spec.width, dense::kLeastMomentColumns), X_FLOAT);
        }
        if (spec_.hasDenseConnections) outputs_ = NewRows((spec_.layers + 1) * model.spec.width, X_FLOAT);
    }

    Hidden Run() {
        Embed();
        if (spec_.hasEmbeddingNorm) AddNorm(weights_.embeddingNorm);
        Connect(0);
        for (int i = 0; i < spec_.layers; ++i) {
            const LayerWeights& layer = weights_.layers[i];
            stages_.Briefly([&] { AttendToSelf(layer.self, i); });
            if (rows_.sourceSpans != nullptr) stages_.Briefly([&] { AttendToSource(layer.source, i); });
            if (spec_.feedForwardWidth > 0) stages_.Briefly([&] { FeedForward(layer.feedForward); });
            if (spec_.hasDenseConnections) AddNorm(layer.connectionNorm);
            Connect(i + 1);
        }
        if (spec_.hasFinalNorm) AddNorm(weights_.finalNorm);
        return stream_;
    }

private:
    // On a GPU, no later kernel starts until all the work before the embedding has ended. That is what
    // lets attention take the spans and the caches for settled memory.
    void Embed() {
        // With no norm before it, the first product would else need a kernel to round its input.
        const bool isReadAsItIs = !spec_.isPreNorm && !spec_.hasEmbeddingNorm && !spec_.hasDenseConnections;
        if (isReadAsItIs) rounded_ = gained_;
        embed::LookUp(stages_, {.table = weights_.embedding,
                                .tokens = IndexRow(rows_.tokens),
                                .scale = spec_.embeddingScale,
                                .positionTable = weights_.positions,
                                .positions = IndexRow(rows_.positions),
                                .output = stream_.rows,
                                .copy = rounded_});
    }

    void AttendToSelf(const AttentionWeights& block, int layer) {
        const AttentionSpec& heads = spec_.selfAttention;
        const std::int64_t queryWidth = QueryWidth(heads);
        const std::int64_t keyWidth = KeyWidth(heads);
        const Table all = NewRows(queryWidth + 2 * keyWidth);
        const Table keys = all.Slice(queryWidth, keyWidth);
        const Table residual = BeginBlock(
            block.norm, {.input = {}, .parts = {block.query, block.key, block.value}, .output = all});

        attention::Problem problem = AttentionOf(heads, all.Slice(0, queryWidth), rows_.longestTarget);
        problem.window = static_cast<int>(spec_.windows[layer]);
        problem.relative = block.relative;
        if (&spec_ == &model_.spec.encoder && problem.window == 0)
            problem.runRows = attention::kSequenceRunRows;
        problem.spans = rows_.packedSpans != nullptr ? rows_.packedSpans : rows_.cacheSpans;
        if (heads.hasHeadNorms) {
            NormaliseHeads(block.queryNorm, problem.queries);
            NormaliseHeads(block.keyNorm, keys);
        }
        if (spec_.positions == Positions::Rotary) {
            const Rotate rotate{all, problem.spans, weights_.rotaryCos, weights_.rotarySin};
            core::ForEach(stages_, all.Slice(0, (queryWidth + keyWidth) / 2), rotate);
        }

        const attention::Memory cache = CacheOf(heads, layer, rows_.beams);
        if (rows_.packedSpans == nullptr) {
            problem.memory = cache;
            problem.runRows = rows_.beams;
            problem.isMemorySettled = true;
            problem.newKeys = keys;
            problem.newValues = all.Slice(queryWidth + keyWidth, keyWidth);
        } else {
            problem.memory =
                MemoryAt(keys.data, keyWidth * UnitSize(keys.type), PackedRowBytes(model_, heads));
            const Table both = all.Slice(queryWidth, 2 * keyWidth);
            if (rows_.cacheSpans != nullptr)
                core::ForEach(stages_, both, StoreInCache{both, rows_.cacheSpans, cache, rows_.beams});
        }
        attention::Attend(stages_, problem);
        EndBlock(block.norm, block.nextNorm, block.output, problem.output, residual);
    }

    void AttendToSource(const AttentionWeights& block, int layer) {
        const AttentionSpec& heads = spec_.sourceAttention;
        const Table queries = NewRows(QueryWidth(heads));
        const Table residual =
            BeginBlock(block.norm, {.input = {}, .parts = {block.query}, .output = queries});
        attention::Problem problem = AttentionOf(heads, queries, rows_.longestSource);
        problem.spans = rows_.sourceSpans;
        problem.runRows = rows_.packedSpans != nullptr ? attention::kSequenceRunRows : rows_.beams;
        problem.memory = CacheOf(heads, layer, 1);
        problem.isMemorySettled = true;
        attention::Attend(stages_, problem);
        EndBlock(block.norm, block.nextNorm, block.output, problem.output, residual);
    }

    void FeedForward(const FeedForwardWeights& block) {
        const Table hidden = NewRows(spec_.feedForwardWidth);
        const Table residual = BeginBlock(block.norm, {.input = {},
                                                       .parts = {block.expand},
                                                       .gate = block.gate,
                                                       .activation = spec_.activation,
                                                       .output = hidden});
        EndBlock(block.norm, block.nextNorm, block.contract, hidden, residual);
    }

    // A block's first product, on the stream. Returns what the block's output is to be added to. With
    // post-norm, the norm that is due is the last block's, and what it gives is the residual.
    Table BeginBlock(const norm::Norm& blockNorm, dense::Problem problem) {
        if (deferred_.IsPresent() && TryDeferred(problem)) return stream_.rows;
        deferred_ = {};
        if (spec_.isPreNorm) ApplyNorm();
        problem.input = rounded_.IsPresent() ? std::exchange(rounded_, {}) : stream_.rows;
        problem.norm = spec_.isPreNorm ? blockNorm : stream_.norm;
        if (stream_.norm) problem.normalised = normalised_;
        dense::Apply(stages_, problem);
        return stream_.norm ? normalised_ : stream_.rows;
    }

    // With post-norm, the norm stays due, and the block's last product applies it to the residual.
    bool TryDeferred(dense::Problem problem) {
        problem.input = gained_;
        if (dense::MomentColumns(stages_, problem) == 0) return false;
        problem.inputNorm = spec_.isPreNorm ? std::exchange(deferred_, {}) : deferred_;
        dense::Apply(stages_, problem);
        return true;
    }

    void EndBlock(const norm::Norm& blockNorm, const dense::DeferredNorm& next, const dense::Linear& output,
                  const Table& input, const Table& residual) {
        // The sum is made in place, which is the only way in which cuBLAS adds.
        dense::Problem problem{.input = input, .parts = {output}, .residual = residual, .output = residual};
        const int columns =
            deferred_.IsPresent() || next.IsPresent() ? dense::MomentColumns(stages_, problem) : 0;
        if (deferred_.IsPresent()) {
            if (columns == 0) ApplyNorm();
            if (columns > 0) problem.residualNorm = deferred_;
            stream_.norm.reset();
        }
        deferred_ = columns > 0 ? next : dense::DeferredNorm{};
        if (deferred_.IsPresent()) {
            std::swap(moments_[0], moments_[1]);
            deferred_.moments = moments_[0].Slice(0, 2 * (model_.spec.width / columns));
            problem.nextNorm = deferred_;
            problem.gained = gained_;
        }
        dense::Apply(stages_, problem);
        if (stream_.norm) std::swap(stream_.rows, normalised_);
        if (!spec_.isPreNorm) stream_.norm = blockNorm;
    }

    // With dense connections: keeps the stream as output `count`, and replaces it by a sum of all so far.
    void Connect(int count) {
        if (!spec_.hasDenseConnections) return;
        ApplyNorm();
        core::ForEach(stages_, stream_.rows,
                      ConnectLayers{stream_.rows, outputs_, weights_.connections[count], count});
    }

    void AddNorm(const norm::Norm& norm) {
        ApplyNorm();
        stream_.norm = norm;
    }

    void ApplyNorm() {
        if (stream_.norm) norm::Normalise(stages_, {*stream_.norm, stream_.rows, stream_.rows});
        stream_.norm.reset();
    }

    void NormaliseHeads(const norm::Norm& norm, Table heads) {
        heads.inner = heads.length / spec_.selfAttention.headWidth;
        heads.strides.inner = heads.length = spec_.selfAttention.headWidth;
        norm::Normalise(stages_, {norm, heads, heads});
    }

    attention::Problem AttentionOf(const AttentionSpec& heads, const Table& queries, int longestSpan) {
        return {.queries = queries,
                .output = NewRows(QueryWidth(heads)),
                .heads = static_cast<int>(heads.heads),
                .keyHeads = static_cast<int>(heads.keyHeads),
                .headWidth = static_cast<int>(heads.headWidth),
                .scale = heads.scale,
                .longestSpan = longestSpan};
    }

    // Each span has the address of its own sentence's cache.
    [[nodiscard]] attention::Memory CacheOf(const AttentionSpec& heads, int layer, int beams) const {
        const std::int64_t bytes = KeyValueBytes(model_, heads);
        attention::Memory memory = MemoryAt(nullptr, bytes / 2, beams * bytes);
        memory.beamStride = bytes;
        memory.layer = layer;
        memory.isNarrowed = model_.CacheType() != model_.ActivationType();
        return memory;
    }

    Table NewRows(std::int64_t width) { return NewRows(width, model_.ActivationType()); }
    Table NewRows(std::int64_t width, TENSOR_DATA_TYPE type) {
        return stages_.NewTable({.outer = rows_.count}, width, type);
    }

    Stages& stages_;
    const Weights& model_;
    const StackSpec& spec_;
    const StackWeights& weights_;
    const Rows& rows_;
    Hidden stream_;
    Table normalised_;
    Table rounded_;                 // the embedding in the weights' type, until a product has read it
    dense::DeferredNorm deferred_;  // the next block's, which the last product has begun
    Table gained_;
    Table moments_[2];  // a product may read one while it writes the other
    Table outputs_;     // for dense connections: in each row, the embedding and every layer's output
};

}  // namespace

std::int64_t KeyValueBytes(const Weights& model, const AttentionSpec& spec) {
    return 2 * KeyWidth(spec) * UnitSize(model.CacheType());
}

std::int64_t PackedRowBytes(const Weights& model, const AttentionSpec& spec) {
    return (QueryWidth(spec) + 2 * KeyWidth(spec)) * UnitSize(model.ActivationType());
}

Hidden RunDecoder(Stages& stages, const Weights& model, const Rows& rows) {
    return Pass(stages, model, false, rows).Run();
}

Hidden RunEncoder(Stages& stages, const Weights& model, const Rows& rows) {
    return Pass(stages, model, true, rows).Run();
}

void ProjectSources(Stages& stages, const Weights& model, Hidden encoded, void* keysAndValues) {
    const AttentionSpec& heads = model.spec.decoder.sourceAttention;
    const std::int64_t rows = encoded.rows.outer;
    auto* next = static_cast<std::byte*>(keysAndValues);
    if (stages.Gpu() != nullptr && encoded.norm) {
        // Each layer's product would repeat the norm.
        const Table normalised = stages.NewTable(encoded.rows, encoded.rows.length, model.ActivationType());
        norm::Normalise(stages, {*encoded.norm, encoded.rows, normalised});
        encoded = {normalised};
    }
    for (const LayerWeights& layer : model.decoder.layers) {
        dense::Apply(stages, {.input = encoded.rows,
                              .norm = encoded.norm,
                              .parts = {layer.source.key, layer.source.value},
                              .output = Table::Dense(next, model.CacheType(), rows, 1, 2 * KeyWidth(heads))});
        next += rows * KeyValueBytes(model, heads);
    }
}

void RunOutput(Stages& stages, const Weights& model, const dense::Linear& output, const Hidden& hidden,
               const Table& logits) {
    dense::Apply(stages, {.input = hidden.rows,
                          .norm = hidden.norm,
                          .parts = {output},
                          .scale = model.spec.outputScale,
                          .output = logits});
}

Table RunOutput(Stages& stages, const Weights& model, const dense::Linear& output, const Hidden& hidden,
                TENSOR_DATA_TYPE type) {
    const std::int64_t words = output.weight.Outputs();
    const Table logits = stages.NewTable(hidden.rows, AlignedRowStride(words), type).Slice(0, words);
    RunOutput(stages, model, output, hidden, logits);
    return logits;
}

}  // namespace kbest::transformer
