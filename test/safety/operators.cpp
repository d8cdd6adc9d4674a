#include "safety/operators.h"

#include <kbest/kbest.h>
#include <kbest/memory.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/encoding.h"
#include "support/topk_case.h"

namespace kbest::test::safety {
namespace {

using In = const Inputs&;
using On = const Context&;
using enum Operator::Flags;

template <class... Tensors>
Outputs List(Tensors&&... tensors) {
    Outputs outputs;
    outputs.reserve(sizeof...(tensors));
    (outputs.push_back(std::move(tensors)), ...);  // NOLINT(bugprone-move-forwarding-reference)
    return outputs;
}

Outputs TopKWith(const XTensor& x, std::int64_t k, const TopKOptions& options) {
    auto [values, index] = TopK(x, -1, std::min(k, x.GetDim(-1)), options);
    return List(values, index);
}

// A view whose rows need three strides, so that operators work on a copy.
XTensor Scattered(In in) {
    const std::int64_t n = in.shape.n / 9;
    const XTensor cube = ReshapeView(SliceView(in.x, 2, 0, 9 * n), {in.shape.batch, in.shape.beams, 3, 3, n});
    return SliceView(SliceView(cube, 2, 0, 2), 3, 0, 2);
}

XTensor CopyOf(const XTensor& tensor, On on) {
    XTensor copy = MakeTensor(tensor.GetShape(), tensor.dataType, tensor.devID, on);
    CopyValues(tensor, copy, on);
    return copy;
}

Outputs Copy(In in, On on) { return List(CopyOf(in.x, on)); }

Outputs SortWith(const XTensor& x, const SortOptions& options) {
    auto [values, index] = Sort(x, -1, options);
    return List(values, index);
}

Outputs SortACopyInPlace(In in, On on) {
    Outputs outputs = Copy(in, on);
    SortMe(outputs[0], -1, {.descending = false, .context = on});
    return outputs;
}

Outputs Kth(In in, On on) {
    auto [values, index] = KthValue(in.x, -1, in.shape.k, {.context = on});
    return List(values, index);
}

Outputs Distinct(In in, std::int64_t k, On on) {
    auto [values, index, count] = TopKDistinct(in.x, -1, k, {.context = on});
    return List(values, index, count);
}

Outputs MergeHalves(In in, On on) {
    const std::int64_t half = in.shape.n / 2;
    const Outputs low = TopKWith(SliceView(in.x, 2, 0, half), in.shape.k, {.context = on});
    const Outputs high = TopKWith(SliceView(in.x, 2, half, in.shape.n), in.shape.k, {.context = on});
    auto [values, index] =
        TopKMerge({{&low[0], &low[1], 0}, {&high[0], &high[1], half}}, -1, in.shape.k, {.context = on});
    return List(values, index);
}

Outputs MultiplyBatched(In in, On on) {
    const XTensor each = WrapStrided(in.picks.data, {in.shape.batch, in.shape.n, kPicks}, {0, kPicks, 1},
                                     in.picks.dataType, in.picks.devID);
    return List(MatrixMulBatched(in.x, each, {.context = on}));
}

Outputs BeamStepWith(In in, const BeamStepOptions& options) {
    auto [scores, parents, words] = BeamStep(in.x, in.beamScores, in.shape.k, options);
    return List(scores, parents, words);
}

Outputs SampleWith(In in, SampleOptions options) {
    const std::int64_t rows = in.shape.batch * in.shape.beams;
    const XTensor seeds = ReshapeView(in.seeds, {rows});
    options.seeds = &seeds;
    auto [words, logProbs] = Sample(ReshapeView(in.x, {rows, in.shape.n}), options);
    return List(words, logProbs);
}

Outputs SearchThreeSteps(In in, On on) {
    BeamSearch search(in.shape.batch, in.shape.n, in.x.devID,
                      {.beams = in.shape.beams,
                       .maxLength = 4,
                       .endWords = {in.shape.n - 1},
                       .repetitionPenalty = 1.5F,
                       .noRepeatNgramSize = 2,
                       .context = on});
    for (int step = 0; step < 3; ++step) search.Step(in.x);
    if (std::ssize(search.Results()) != in.shape.batch) throw Error("BeamSearch lost a sentence");
    return List(View(search.Words()), View(search.Parents()), View(search.Scores()));
}

XTensor Filled(In in, std::int64_t n, int value, On on) {
    XTensor tensor = MakeTensor({n}, X_INT, in.x.devID, on);
    XMemFill(tensor.devID, tensor.data, &value, sizeof(value), n, on.stream);
    return tensor;
}

// It allows four words in five.
XTensor SomeMask(In in, On on) { return Filled(in, (in.shape.n + 31) / 32, 0x7BDEF7BD, on); }

Outputs SampleWithRules(In in, On on) {
    const std::int64_t rows = in.shape.batch * in.shape.beams;
    const XTensor words = ReshapeView(in.words, {rows, in.shape.k});
    const XTensor banned = SliceView(words, 1, 0, 1);
    const XTensor mask = SomeMask(in, on);
    XTensor ofDrawn = MakeTensor({rows}, X_FLOAT, in.x.devID, on);
    Outputs outputs = SampleWith(in, {.context = on,
                                      .epsilon = 1e-3F,
                                      .logitBias = &in.bias,
                                      .bannedWords = &banned,
                                      .allowedWords = &mask,
                                      .repeatedWords = &words,
                                      .repetitionPenalty = 1.5F,
                                      .modelLogProbs = &ofDrawn});
    return List(outputs[0], outputs[1], ofDrawn);
}

Outputs ServeThreeSteps(In in, On on) {
    const std::int64_t batch = in.shape.batch;
    const std::int64_t rows = batch * in.shape.beams;
    BeamSearch search(batch, in.shape.n, in.x.devID,
                      {.beams = in.shape.beams, .maxLength = 6, .endWords = {in.shape.n - 1}, .context = on});
    // Every kBatchPeriod-th sentence, so that equal entries of the batch stay equal. There are so many bans
    // that they need a launch of their own.
    const BeamSearchSentence own{.minLength = 2,
                                 .requiredPhrases = {{{2, 3}, {4}}},
                                 .bannedSequences = std::vector<Phrase>(batch > 99 ? 1 : 99, {2, 5}),
                                 .logitBias = &in.bias};
    for (std::int64_t slot = 0; slot < batch; slot += kBatchPeriod) search.Admit(slot, own);

    XTensor slots = MakeTensor({batch}, X_INT64, in.x.devID, on);
    std::vector<std::int64_t> numbers(batch);
    std::iota(numbers.begin(), numbers.end(), 0);
    CopyValues(WrapTensor(numbers.data(), {batch}), slots, on);
    const XTensor mask = SomeMask(in, on);
    XTensor cache = CopyOf(in.x, on);
    cache.Reshape({rows, 1, in.shape.n});
    for (int step = 0; step < 3; ++step) {
        search.Step(in.x,
                    {.slots = &slots, .allowedWords = &mask, .ended = step == 2 ? &in.parents : nullptr});
        search.ReorderCaches({&cache}, 2, {.offset = in.shape.n - 3});
    }
    XTensor live = MakeTensor({batch, in.shape.beams, 3}, X_INT, in.x.devID, on);
    XTensor stable = MakeTensor({batch}, X_INT, in.x.devID, on);
    search.CopyLiveWords(live, stable);
    return List(live, stable, cache, View(search.Scores()));
}

// All of a sentence's beams get its first row of logits, and keep their words in a cache.
Outputs ReorderWideUnits(In in, std::int64_t beams, On on) {
    const XTensor rows = SelectView(in.x, 1, 0);
    const std::int64_t batch = in.shape.batch;
    const XTensor logits = WrapStrided(rows.data, {batch, beams, in.shape.n},
                                       {rows.strides[0], 0, rows.strides[1]}, rows.dataType, rows.devID);
    BeamSearch search(batch, in.shape.n, in.x.devID, {.beams = beams, .maxLength = 4, .context = on});
    XTensor cache = Filled(in, batch * beams * 3 * 8, 1, on);
    cache.Reshape({batch * beams, 3, 8});
    for (int step = 0; step < 3; ++step) {
        search.Step(logits);
        XTensor firsts = SelectView(SelectView(cache, 1, step), 1, 0);
        CopyValues(ReshapeView(search.Words(), {batch * beams}), firsts, on);
        search.ReorderCaches({&cache}, 1);
    }
    return List(cache);
}

// With fewer than 8 words, a GPU needs no BLAS.
Outputs ProjectOnPicks(In in, std::int64_t words, On on) {
    const XTensor weight = TransposeView(in.picks, 0, 1);
    const XTensor shortlist = Filled(in, words, 1, on);
    XTensor logits = MakeTensor(in.x.GetShape().With(-1, words), in.x.dataType, in.x.devID, on);
    Project(in.x, weight, logits, {.shortlist = &shortlist, .context = on});
    return List(logits);
}

// The same elements again and again along a new axis.
XTensor Repeated(const XTensor& tensor, int axis, std::int64_t count) {
    std::vector<std::int64_t> sizes(tensor.dimSize, tensor.dimSize + tensor.order);
    std::vector<std::int64_t> strides(tensor.strides, tensor.strides + tensor.order);
    sizes.insert(sizes.begin() + axis, count);
    strides.insert(strides.begin() + axis, 0);
    return WrapStrided(tensor.data, sizes, strides, tensor.dataType, tensor.devID);
}

Outputs DenseOnPicks(In in, On on) {
    const XTensor weight = TransposeView(in.picks, 0, 1);
    const XTensor bias = SliceView(in.bias, 0, 0, kPicks);
    const XTensor residual = SliceView(in.x, 2, 0, kPicks);
    return List(Dense(in.x, weight,
                      {.bias = &bias, .activation = Activation::Relu, .residual = &residual, .context = on}));
}

// A few aligned rows, for which a GPU needs no BLAS. The outputs grow with n, so that it takes each size of
// tile in turn. Every output picks the last of 8 inputs.
Outputs DenseInTiles(In in, On on) {
    const std::int64_t outputs = std::min<std::int64_t>(in.shape.n / 8 * 8, 2400);
    const std::int64_t repeats = in.shape.type == X_FLOAT ? 4 : 6;
    const XTensor picks = ReshapeView(SliceView(in.picks, 0, in.shape.n - 4, in.shape.n), {8});
    const XTensor weight = CopyOf(Repeated(picks, 0, outputs), on);
    const XTensor input = Repeated(SliceView(in.x, 2, 0, 8), 2, repeats);
    const XTensor floats = Repeated(Repeated(in.beamScores, 2, repeats), 3, 8);
    return List(Dense(input, weight, {.context = on}), Dense(input, weight, {.gate = &weight, .context = on}),
                Dense(floats, weight, {.context = on}),
                Dense(floats, weight, {.gate = &weight, .context = on}));
}

Outputs DenseOnPackedPicks(In in, On on) {
    const XTensor picks = TransposeView(in.picks, 0, 1);
    const PackedWeight weight(picks, in.x.devID < 0 ? X_INT8 : X_BFLOAT16, {.gate = &picks, .context = on});
    return List(Dense(in.x, weight, {.activation = Activation::Relu, .context = on}));
}

Outputs EmbedParents(In in, On on) {
    const XTensor table = Repeated(in.bias, 0, in.shape.beams);
    return List(Embed(table, in.parents,
                      {.scale = 2, .positionTable = &table, .positions = &in.parents, .context = on}));
}

// The first items of each row as [batch, beams, heads, 8].
XTensor Heads(In in, std::int64_t most) {
    const std::int64_t heads = std::min(in.shape.n / 8, most);
    return ReshapeView(SliceView(in.x, 2, 0, heads * 8), {in.shape.batch, in.shape.beams, heads, 8});
}

XTensor Multiples(In in, std::int64_t count, std::int64_t step, On on) {
    return CumSum(Filled(in, count, static_cast<int>(step), on), 0, {.isExclusive = true, .context = on});
}

// Each entry's beams are the tokens of one sequence.
Outputs AttendAmongBeams(In in, On on) {
    const XTensor offsets = Multiples(in, in.shape.batch + 1, in.shape.beams, on);
    const XTensor heads = Heads(in, 16);
    const XTensor tokens = ReshapeView(heads, {in.shape.batch * in.shape.beams, heads.GetDim(2), 8});
    return List(Attention(tokens, tokens, tokens, offsets,
                          {.isCausal = true, .maxLength = in.shape.beams, .context = on}));
}

// A GPU splits so many keys among its warps. With equal scores and values of 0 or 1, the sums are exact.
Outputs AttendToPicks(In in, On on) {
    const std::int64_t rows = in.shape.batch * in.shape.beams;
    const std::int64_t count = std::min<std::int64_t>(in.shape.n / 4, 1200);
    const XTensor keys =
        ReshapeView(SliceView(in.picks, 0, in.shape.n - 4 * count, in.shape.n), {count, 1, 8});
    const XTensor keyOffsets = Multiples(in, 2, count, on);
    return List(Attention(ReshapeView(Heads(in, 1), {rows, 1, 8}), keys, keys, Multiples(in, 2, rows, on),
                          {.scale = 0.0F, .keyOffsets = &keyOffsets, .context = on}));
}

// The heads of a row are the positions of its caches, and the step fills the last.
Outputs StepOverCaches(In in, On on) {
    XTensor keyCache = CopyOf(Repeated(Heads(in, 12), 3, 1), on);
    XTensor valueCache = CopyOf(keyCache, on);
    const std::int64_t positions = keyCache.GetDim(2);
    const XTensor ancestry = Repeated(in.parents, 2, positions);
    const XTensor buckets = Filled(in, 3, 1, on);
    const XTensor first = Heads(in, 1);
    XTensor output = AttentionStep(
        Repeated(SelectView(first, 2, 0), 2, kPicks), first, first, keyCache, valueCache,
        Filled(in, in.shape.batch, static_cast<int>(positions) - 1, on),
        {.relative = {.bias = &in.picks, .buckets = &buckets}, .ancestry = &ancestry, .context = on});
    return List(output, keyCache, valueCache);
}

const Operator kOperators[] = {
    {"CopyValues", 0, Copy},

    {"TopK", 0, [](In in, On on) { return TopKWith(in.x, in.shape.k, {.context = on}); }},
    {"TopK heap", kVariant,
     [](In in, On on) {
         return TopKWith(in.x, std::min<std::int64_t>(in.shape.k, 32),
                         {.algorithm = TopKAlgorithm::Heap, .context = on});
     }},
    {"TopK radix", kVariant,
     [](In in, On on) {
         return TopKWith(in.x, std::min<std::int64_t>(in.shape.k, 1000),
                         {.algorithm = TopKAlgorithm::Radix, .context = on});
     }},
    {"TopK sort", kVariant,
     [](In in, On on) {
         return TopKWith(in.x, in.shape.k, {.algorithm = TopKAlgorithm::Sort, .context = on});
     }},
    {"TopK small card", kVariant,
     [](In in, On on) { return TopKWith(in.x, in.shape.k, {.context = on, .limits = kSmallCard}); }},
    {"TopK lengths", kVariant,
     [](In in, On on) {
         return TopKWith(in.x, in.shape.k,
                         {.largest = false, .lengths = &in.lengths, .indexType = X_INT64, .context = on});
     }},
    {"TopK scattered", kVariant,
     [](In in, On on) { return TopKWith(Scattered(in), in.shape.k, {.context = on}); }},

    {"Sort", 0, [](In in, On on) { return SortWith(in.x, {.context = on}); }},
    {"Sort merge", kVariant,
     [](In in, On on) { return SortWith(in.x, {.algorithm = SortAlgorithm::Merge, .context = on}); }},
    {"Sort radix", kVariant,
     [](In in, On on) { return SortWith(in.x, {.algorithm = SortAlgorithm::Radix, .context = on}); }},
    {"SortMe", kVariant, SortACopyInPlace},
    {"KthValue", 0, Kth},
    {"TopKDistinct", 0, [](In in, On on) { return Distinct(in, in.shape.k, on); }},
    {"TopKDistinct of none", kVariant, [](In in, On on) { return Distinct(in, 0, on); }},
    {"TopKMerge", 0, MergeHalves},

    {"CumSum", kSums, [](In in, On on) { return List(CumSum(in.x, -1, {.context = on})); }},
    {"ReduceSum", kSums, [](In in, On on) { return List(ReduceSum(in.x, -1, {.context = on})); }},
    {"ReduceSum of powers", kVariant | kLogitsOnly,
     [](In in, On on) {
         return List(ReduceSum(in.x, -1, {.shift = &in.beamScores, .power = 2, .context = on}));
     }},
    {"ReduceMean", kSums, [](In in, On on) { return List(ReduceMean(in.x, -1, {.context = on})); }},
    {"ReduceMax", 0, [](In in, On on) { return List(ReduceMax(in.x, -1, {.context = on})); }},
    {"ReduceMin", 0, [](In in, On on) { return List(ReduceMin(in.x, -1, {.context = on})); }},
    {"ArgMax", 0, [](In in, On on) { return List(ArgMax(in.x, -1, {.context = on})); }},
    {"Softmax", kFloatsOnly, [](In in, On on) { return List(Softmax(in.x, -1, {.context = on})); }},
    {"LogSoftmax", kFloatsOnly, [](In in, On on) { return List(LogSoftmax(in.x, -1, {.context = on})); }},

    {"Gather", 0, [](In in, On on) { return List(Gather(in.x, in.words, 2, {.context = on})); }},
    {"Gather of beams", 0, [](In in, On on) { return List(Gather(in.x, in.parents, 1, {.context = on})); }},
    {"SumDim", kFloatsOnly, [](In in, On on) { return List(SumDim(in.x, in.bias, 2, {.context = on})); }},
    {"MatrixMul", kFloatsOnly | kCallsBlas,
     [](In in, On on) { return List(MatrixMul(in.x, in.picks, {.context = on})); }},
    {"MatrixMulBatched", kFloatsOnly | kCallsBlas, MultiplyBatched},
    {"Project", kFloatsOnly | kMayCallBlas, [](In in, On on) { return ProjectOnPicks(in, 9, on); }},
    {"Project on a few words", kVariant | kLogitsOnly | kMayCallBlas,
     [](In in, On on) { return ProjectOnPicks(in, 3, on); }},

    {"Dense", kLogitsOnly | kMayCallBlas, DenseOnPicks},
    {"Dense in tiles", kVariant | kLogitsOnly, DenseInTiles},
    {"Dense packed", kVariant | kLogitsOnly | kMayCallBlas | kWaits, DenseOnPackedPicks},
    {"LayerNorm", kLogitsOnly,
     [](In in, On on) {
         return List(LayerNorm(in.x, {.weight = &in.bias, .bias = &in.bias, .context = on}));
     }},
    {"RmsNorm", kLogitsOnly, [](In in, On on) { return List(RmsNorm(in.x, {.context = on})); }},
    {"Embed", kLogitsOnly, EmbedParents},
    {"Attention", kLogitsOnly, AttendAmongBeams},
    {"Attention to many keys", kVariant | kLogitsOnly, AttendToPicks},
    {"AttentionStep", kLogitsOnly, StepOverCaches},

    {"BeamStep", kLogitsOnly, [](In in, On on) { return BeamStepWith(in, {.context = on}); }},
    {"BeamStep with rules", kVariant | kLogitsOnly,
     [](In in, On on) {
         return BeamStepWith(
             in, {.temperature = 0.7F, .logitBias = &in.bias, .bannedWords = &in.words, .context = on});
     }},
    {"BeamSearch", kLogitsOnly | kWaits, SearchThreeSteps},
    {"BeamSearch in a service", kVariant | kLogitsOnly | kWaits, ServeThreeSteps},
    {"ReorderCaches", kVariant | kLogitsOnly | kWaits,
     [](In in, On on) { return ReorderWideUnits(in, 3, on); }},
    {"ReorderCaches of many beams", kVariant | kLogitsOnly | kWaits,
     [](In in, On on) { return ReorderWideUnits(in, 9, on); }},
    {"Sample", kLogitsOnly,
     [](In in, On on) { return SampleWith(in, {.topK = in.shape.k, .topP = 0.9F, .context = on}); }},
    {"Sample of all words", kVariant | kLogitsOnly,
     [](In in, On on) { return SampleWith(in, {.topP = 0.9F, .context = on}); }},
    {"Sample with rules", kVariant | kLogitsOnly, SampleWithRules},
};

}  // namespace

std::vector<Operator> OperatorsFor(TENSOR_DATA_TYPE type) {
    std::vector<Operator> operators;
    for (const Operator& op : kOperators) {
        const bool refuses = IsInteger(type) ? op.Is(kFloatsOnly) || op.Is(kLogitsOnly)
                                             : type == X_DOUBLE && op.Is(kLogitsOnly);
        const bool isSummed = std::ranges::count(kSummedTypes, type) != 0;
        if (!refuses && (isSummed || !op.Is(kSums))) operators.push_back(op);
    }
    return operators;
}

}  // namespace kbest::test::safety
