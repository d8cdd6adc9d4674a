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

Outputs Copy(In in, On on) {
    XTensor copy = MakeTensor(in.x.GetShape(), in.x.dataType, in.x.devID, on);
    CopyValues(in.x, copy, on);
    return List(copy);
}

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
    XTensor cache = std::move(Copy(in, on)[0]);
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
    {"Project on a few words", kVariant | kLogitsOnly,
     [](In in, On on) { return ProjectOnPicks(in, 3, on); }},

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
