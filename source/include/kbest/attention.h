// Attention, softmax(scale x query . keys + bias) x values for each head, in the two forms that a translation
// needs: over sequences that are packed with no padding, and for one step over beam caches.
//
// - Queries, keys, values and the output have one type: float32, float16 or bfloat16. Sums are float32.
// - Each key head serves heads / keyHeads neighbouring heads.
// - A query reads only the keys and values that it sees, so a NaN elsewhere never reaches it.
// - A query that sees no key gets zeros.
// - On the CPU, a query's bits depend neither on the rest of the batch, nor on the strides or the threads.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <optional>

namespace KBEST_EXPORT kbest {

inline constexpr std::int64_t kMaxAttentionHeadWidth = 256;
inline constexpr std::int64_t kMaxAttentionHeads = 4096;
// Of a call's queries, its keys, its sequences, a cache's positions and a relative table's distances.
inline constexpr std::int64_t kMaxAttentionTokens = std::int64_t{1} << 30;

// Terms of a score that depend on the distance, key's position - query's, clamped to [-reach, reach]. Without
// `buckets` the tables have 2 x reach + 1 rows, and row distance + reach applies. Each is of any float type.
struct RelativePositions {
    const XTensor* bias = nullptr;  // [rows, heads], added to the scaled score, as in T5
    const XTensor* keys = nullptr;  // [rows, head width], added to the key, as in NiuTrans.NMT
    // [2 x reach + 1], int32 or int64: the tables' row for each distance. One outside them is bad data in
    // every sequence.
    const XTensor* buckets = nullptr;
};

struct AttentionOptions {
    bool isCausal = false;            // a query sees no later position
    std::optional<float> scale = {};  // by default 1 / sqrt(head width)
    std::int64_t window = 0;  // above 0, a query sees only the positions less than this far from its own
    RelativePositions relative = {};

    // Like `offsets`, for keys that are not the queries' own tokens. A sequence's last query then has the
    // position of its last key.
    const XTensor* keyOffsets = nullptr;
    // The most keys in a sequence, or 0 if that is unknown. It bounds the scratch. A longer one is bad data.
    std::int64_t maxLength = 0;
    Context context = {};

    // [sequences], int32 or int64. Receives each one's FaultKind, and bad data is then reported nowhere else.
    XTensor* status = nullptr;
};

// `queries` and the output are [tokens, heads, head width], and `keys` and `values` are [tokens, keyHeads,
// head width]. `offsets` is [sequences + 1], int32 or int64: sequence i has the tokens from offsets[i] up to
// offsets[i + 1]. Two offsets that fall, or lie outside [0, tokens], are bad data. A token in no good
// sequence gets zeros, and one in several belongs to the last.
XTensor Attention(InputTensor queries, InputTensor keys, InputTensor values, InputTensor offsets,
                  const AttentionOptions& options = {});

// Into the caller's tensor, which may have any strides. One that is not initialised yet is made.
void Attention(InputTensor queries, InputTensor keys, InputTensor values, InputTensor offsets,
               OutputTensor output, const AttentionOptions& options = {});
void _Attention(const XTensor* queries, const XTensor* keys, const XTensor* values, const XTensor* offsets,
                XTensor* output, const AttentionOptions& options = {});

struct AttentionStepOptions {
    std::optional<float> scale = {};  // these three as in AttentionOptions
    std::int64_t window = 0;
    RelativePositions relative = {};

    // [sentences, beams, positions], int32 or int64: for each beam and each position below the sentence's
    // length, the beam whose cache holds it. So no cache is ever reordered. Null stands for each beam's own.
    const XTensor* ancestry = nullptr;
    Context context = {};

    XTensor* status = nullptr;  // [sentences], as in AttentionOptions
};

// `queries` and the output are [sentences, beams, heads, head width], and the new `keys` and `values` are
// [sentences, beams, keyHeads, head width]. The caches are [sentences, beams, positions, keyHeads, head
// width]. `lengths` is [sentences], int32 or int64: the positions that a sentence has filled, or -1 to leave
// it out.
//
// Each beam stores its new key and value in its own cache, at the sentence's length, and attends to that
// position and the earlier ones. A length outside [-1, positions) or an ancestor outside [0, beams) is bad
// data. A sentence that is bad or left out stores nothing, and gets zeros.
//
// The caches are used where they lie if they have the same strides and their last two axes are contiguous.
// Otherwise each call copies them whole.
XTensor AttentionStep(InputTensor queries, InputTensor keys, InputTensor values, OutputTensor keyCache,
                      OutputTensor valueCache, InputTensor lengths, const AttentionStepOptions& options = {});
void AttentionStep(InputTensor queries, InputTensor keys, InputTensor values, OutputTensor keyCache,
                   OutputTensor valueCache, InputTensor lengths, OutputTensor output,
                   const AttentionStepOptions& options = {});
void _AttentionStep(const XTensor* queries, const XTensor* keys, const XTensor* values, XTensor* keyCache,
                    XTensor* valueCache, const XTensor* lengths, XTensor* output,
                    const AttentionStepOptions& options = {});

}  // namespace kbest
