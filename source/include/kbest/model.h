// A Transformer, as a description of its form and the weights that fill it. A Generator runs it.
#pragma once

#include <kbest/activation.h>
#include <kbest/export.h>
#include <kbest/norm_kind.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::transformer {
struct Weights;
}

namespace KBEST_EXPORT kbest {

inline constexpr std::int64_t kMaxLayers = 1024;
// The most tokens on either side of a sentence, even for a model whose positions have no limit.
inline constexpr std::int64_t kMaxPositions = std::int64_t{1} << 17;

// How a stack knows where each token stands.
enum class Positions {
    None,
    Learned,           // a table's rows are added to the embeddings
    MarianSinusoids,   // sines and then cosines of position / 10000^(2i / width), as in Marian and Pegasus
    FairseqSinusoids,  // the same of position / 10000^(i / (width / 2 - 1)), as in M2M100 and NiuTrans.NMT
    RelativeBuckets,   // T5's bias on the scores of self-attention, by buckets of distances
    Rotary,            // items i and i + headWidth / 2 of each query and key turn by the tables' angle i
};

struct AttentionSpec {
    std::int64_t heads = 0;
    std::int64_t keyHeads = 0;   // a divisor of `heads`, or 0 for as many
    std::int64_t headWidth = 0;  // at most 256, or 0 for the model's width / heads
    float scale = 0;             // of the scores, or 0 for 1 / sqrt(headWidth)
    bool hasHeadNorms = false;   // on each head's query and key, in self-attention only
};

// The encoder or the decoder. A layer has up to three blocks: self-attention, attention to the source, and a
// feed-forward block. Each adds its output to its input.
struct StackSpec {
    std::int64_t layers = 0;  // 0 in the encoder, if there is none or the caller runs it
    std::int64_t vocabulary = 0;
    float embeddingScale = 1;

    Positions positions = Positions::None;
    std::int64_t maxPositions = 0;    // the most tokens; 0 for no limit, which no table of positions allows
    std::int64_t positionOffset = 0;  // the first token's row in a learned or sinusoidal table
    std::int64_t unplacedToken = -1;  // takes no row of that table, as M2M100's padding token; or -1
    std::int64_t relativeReach = 0;   // distances beyond it count as it
    std::int64_t relativeBuckets = 0;

    AttentionSpec selfAttention = {};
    AttentionSpec sourceAttention = {};  // in a decoder that has a source
    // Empty, or for each layer its sliding window: a token sees those less than this far away, or all with 0.
    std::vector<std::int64_t> windows = {};

    std::int64_t feedForwardWidth = 0;  // 0 for no such block
    Activation activation = Activation::Relu;
    bool isGated = false;

    bool isPreNorm = true;  // a block's norm is on its input, or else on the sum of its input and output
    bool hasEmbeddingNorm = false;
    bool hasFinalNorm = false;
    // DLCL: a layer's input, and the stack's output, is a weighted sum of the embeddings and the normalised
    // outputs of all earlier layers.
    bool hasDenseConnections = false;

    // A vector for each distance is added to the keys of self-attention, beside any positions but T5's.
    bool hasRelativeKeys = false;
    std::optional<NormKind> norm = {};  // in place of the model's
};

struct ModelSpec {
    std::int64_t width = 0;
    NormKind norm = NormKind::Layer;
    float normEpsilon = 1e-5F;
    float normGainOffset = 0;  // added to every norm's weight
    StackSpec encoder = {};
    StackSpec decoder = {};
    float outputScale = 1;  // of the logits, before their bias
};

// Returns the tensor of this name, which must have this shape, or an empty XTensor() if the model has none.
// It is of any float type, with any strides. With S for "encoder" or "decoder", and L for "S.<layer>":
//
//     S.embedding                       [vocabulary, width]. If the encoder has none, it is the decoder's
//     S.positions                       [positionOffset + maxPositions, width], if they are learned
//     S.rotary_cos, S.rotary_sin        [maxPositions, headWidth / 2]
//     L.self_attention.relative_bias    [relativeBuckets, heads]. If absent, that of the layer before
//     L.self_attention.relative_keys    [2 x relativeReach + 1, headWidth]
//     S.connections.<i>                 [i + 1], for i from 0 to `layers`: the weights of dense connections
//
// Each of these is two tensors, <name>.weight and <name>.bias, of which the bias may be absent:
//
//     S.embedding_norm, S.final_norm, L.connection_norm
//     L.self_attention.     norm, query, key, value, output, query_norm, key_norm
//     L.source_attention.   norm, query, key, value, output
//     L.feed_forward.       norm, expand, gate, contract. With a gate, that is what the activation is on
//     output                the logits. Its weight may be absent too, and is then the decoder's embedding
//
// A product's weight is [outputs, inputs]. A model asks for all its tensors before it reads any, and lets go
// of each one that it has copied.
using WeightSource = std::function<XTensor(const std::string& name, const Shape& shape)>;

struct ModelOptions {
    int devID = -1;
    // Of the products' weights: float32, bfloat16 or int8 on the CPU, and float32, float16 or bfloat16 on a
    // GPU. The sums, the norms, the softmax and the residual stream are float32 in any case. With int8, the
    // keys and values that are kept are bfloat16.
    TENSOR_DATA_TYPE computeType = X_FLOAT;
    // True keeps the tensors and reads them where they lie, so an edit while no sentence is running is seen.
    // They must be on the device, with the vectors contiguous. The products' weights are in computeType, but
    // a block's last one may be float32.
    bool borrowsWeights = false;
    // On the CPU. With 0, as many as OpenMP would use, but no more than the process's share of the cores.
    int threads = 0;
};

// Copies share the weights, and any number of threads and Generators may use them at once.
class Model {
public:
    // Throws InvalidArgument for a spec that makes no sense, and for a missing or misshapen tensor.
    Model(const ModelSpec& spec, const WeightSource& source, const ModelOptions& options = {});

    // With each 0 that stands for a default filled in.
    [[nodiscard]] const ModelSpec& Spec() const;
    [[nodiscard]] const ModelOptions& Options() const;

private:
    friend class Decoder;
    friend class Generator;
    std::shared_ptr<const transformer::Weights> weights_;
};

}  // namespace kbest
