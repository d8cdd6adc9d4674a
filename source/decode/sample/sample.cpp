// Sample's front. It checks the call, has the logits adjusted, and draws.
#include <kbest/fork.h>
#include <kbest/graph.h>
#include <kbest/sample.h>

#include <limits>

#include "decode/read_rules.h"
#include "decode/sample/prepare.h"

namespace kbest {
namespace sampling {
namespace {

constexpr const char* kOperator = "Sample";
constexpr TENSOR_DATA_TYPE kCounterTypes[] = {X_INT, X_INT64, X_UINT32, X_UINT64};

// The shape of one value for each row.
Shape RowsOf(const core::Arguments& arguments) {
    constexpr int kLimit = std::numeric_limits<int>::max();
    const XTensor& logits = *arguments.First().tensor;
    if (logits.order != 1 && logits.order != 2)
        arguments.Fail(decode::kLogitsName, " has shape ", logits.ShapeString(),
                       " but must be [rows, words] or [words]");
    const std::int64_t words = logits.GetDim(-1);
    if (words < 1 || words > kLimit)
        arguments.Fail("logits of shape ", logits.ShapeString(), " have ", words,
                       " words but must have 1 to ", kLimit);
    return {logits.order - 1, logits.dimSize};
}

// One call of Sample. The constructor checks the inputs, and Run checks the outputs and does the work.
class Sampler {
public:
    Sampler(const XTensor* logits, const SampleOptions& options)
        : arguments_(kOperator, {logits, decode::kLogitsName}, options.context, core::kFloatTypes),
          logits_(*logits),
          options_(options),
          rows_(RowsOf(arguments_)),
          preparation_(arguments_, options, rows_) {
        problem_.rows = rows_.ElementCount();
        problem_.vocabulary = static_cast<int>(logits_.GetDim(-1));
        ReadFilters();
        ReadCounters();
        arguments_.WriteStatus(options.status, rows_);
    }

    // `logProbs` may be null.
    void Run(core::Target words, core::Target logProbs) {
        arguments_.IndexOutput(words, "the words output", rows_, options_.indexType);
        problem_.words = ByRow(*words.tensor);
        if (logProbs.tensor != nullptr) {
            arguments_.Output(logProbs, "the logProbs output", rows_, X_FLOAT);
            problem_.logProbs = ByRow(*logProbs.tensor);
        }
        if (problem_.rows > 0) core::Stages::Run(arguments_, [&](core::Stages& stages) { Draw(stages); });
    }

    void Adjust(XTensor* adjusted) {
        arguments_.Output(adjusted, core::kOutputName, logits_.GetShape(), X_FLOAT);
        if (!adjusted->IsContiguous()) arguments_.Fail(core::kOutputName, " has gaps but must be contiguous");
        if (problem_.rows == 0) return;
        core::Stages::Run(arguments_, [&](core::Stages& stages) {
            problem_.logits = ByRow(logits_);
            preparation_.Run(stages, problem_, ByRow(*adjusted));
        });
    }

private:
    [[nodiscard]] Table ByRow(const XTensor& tensor) const { return core::TableOf(tensor, rows_.Order()); }

    Table ReadFilter(const char* name, float value, float byDefault, core::Named tensor) {
        CheckNotReplaced(arguments_, name, value, byDefault, tensor);
        return ReadSetting(arguments_, tensor, core::kNumberTypes, problem_.rows);
    }

    void ReadFilters() {
        const SampleOptions& o = options_;
        SetFilters(kOperator, {o.temperature, o.topK, o.topP, o.minP, o.epsilon}, problem_);
        problem_.temperatures = ReadFilter("temperature", o.temperature, 1, {o.temperatures, "temperatures"});
        // topK is not replaced by topKs, but limits them.
        problem_.topKs = ReadSetting(arguments_, {o.topKs, "topKs"}, core::kIndexTypes, problem_.rows);
        problem_.topPs = ReadFilter("topP", o.topP, 1, {o.topPs, "topPs"});
        problem_.minPs = ReadFilter("minP", o.minP, 0, {o.minPs, "minPs"});
        problem_.epsilons = ReadFilter("epsilon", o.epsilon, 0, {o.epsilons, "epsilons"});
    }

    void ReadCounters() {
        const SampleOptions& o = options_;
        const core::Named seeds{o.seeds, "seeds"};
        const core::Named offsets{o.offsets, "offsets"};
        CheckNotReplaced<std::uint64_t>(arguments_, "seed", o.seed, 0, seeds);
        CheckNotReplaced<std::int64_t>(arguments_, "offset", o.offset, 0, offsets);
        problem_.seed = o.seed;
        problem_.offset = static_cast<std::uint64_t>(o.offset);
        problem_.offsets = ReadSetting(arguments_, offsets, kCounterTypes, problem_.rows);
        problem_.seeds = ReadSetting(arguments_, seeds, kCounterTypes, problem_.rows);
        // One seed for all would give every row the same random number.
        if (o.seeds != nullptr && rows_.Order() > 0) core::CheckShape(kOperator, seeds, rows_);
        if (o.nextOffsets == nullptr) return;
        arguments_.Write({o.nextOffsets, "nextOffsets"}, kCounterTypes, o.offsets);
        core::CheckShape(kOperator, {o.nextOffsets, "nextOffsets"}, rows_);
        problem_.nextOffsets = ByRow(*o.nextOffsets);
    }

    [[nodiscard]] bool IsRepeatable() const {
        const SampleOptions& o = options_;
        return o.seed.IsSet() || o.offset.IsSet() || o.seeds != nullptr || o.offsets != nullptr;
    }

    // A graph would replay the same seed, so there each row also counts its draws in the graph's memory.
    void UseFreshSeed() {
        problem_.seed = detail::FreshSeed();
        const Stream& stream = options_.context.stream;
        if (logits_.devID < 0 || !stream.IsCapturing()) return;
        problem_.replays = static_cast<std::uint64_t*>(detail::NewGraphMemory(
            options_.context.GetMem(logits_.devID), stream, problem_.rows * sizeof(std::uint64_t)));
    }

    void Draw(core::Stages& stages) {
        problem_.faults = stages.Faults();
        if (stages.IsRunning() && !IsRepeatable()) UseFreshSeed();
        problem_.logits = ByRow(logits_);
        preparation_.Run(stages, problem_);
        sampling::Draw(stages, problem_);
    }

    core::Arguments arguments_;
    const XTensor& logits_;
    const SampleOptions& options_;
    Shape rows_;
    Preparation preparation_;
    Problem problem_;
};

}  // namespace
}  // namespace sampling

void _Sample(const XTensor* logits, XTensor* words, XTensor* logProbs, const SampleOptions& options) {
    sampling::Sampler(logits, options).Run(words, logProbs);
}

void Sample(InputTensor logits, OutputTensor words, const SampleOptions& options) {
    _Sample(logits.tensor, words.tensor, nullptr, options);
}

void Sample(InputTensor logits, OutputTensor words, OutputTensor logProbs, const SampleOptions& options) {
    _Sample(logits.tensor, words.tensor, logProbs.tensor, options);
}

SampleResult Sample(InputTensor logits, const SampleOptions& options) {
    SampleResult result;
    sampling::Sampler(logits.tensor, options).Run(core::New(result.words), core::New(result.logProbs));
    return result;
}

void detail::AdjustLogits(InputTensor logits, OutputTensor adjusted, const SampleOptions& options) {
    sampling::Sampler(logits.tensor, options).Adjust(adjusted.tensor);
}

std::size_t SampleScratchBytes(InputTensor logits, const SampleOptions& options) {
    return detail::ScratchBytesOf(options, [&](const SampleOptions& dry) { Sample(logits, dry); });
}

}  // namespace kbest
