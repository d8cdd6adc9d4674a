// Sample's front. It checks the call, has the logits adjusted, selects the top-k candidates, and draws.
#include <kbest/fork.h>
#include <kbest/graph.h>
#include <kbest/sample.h>

#include <limits>

#include "decode/read_rules.h"
#include "decode/sample/prepare.h"
#include "topk/stage.h"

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

    Table ReadProbability(const char* name, float value, float byDefault, core::Named tensor) {
        if (!IsProbability(value)) arguments_.Fail(name, " is ", value, " but must be in [0, 1]");
        CheckNotReplaced(arguments_, name, value, byDefault, tensor);
        return ReadSetting(arguments_, tensor, core::kNumberTypes, problem_.rows);
    }

    void ReadFilters() {
        const SampleOptions& o = options_;
        if (!IsTemperature(o.temperature))
            arguments_.Fail("the temperature is ", o.temperature, " but must be finite and at least 0");
        const core::Named temperatures{o.temperatures, "temperatures"};
        CheckNotReplaced(arguments_, "temperature", o.temperature, 1.0F, temperatures);
        problem_.temperature = o.temperature;
        problem_.temperatures = ReadSetting(arguments_, temperatures, core::kNumberTypes, problem_.rows);

        // topK is not replaced by topKs, but limits them.
        core::CheckAtLeast(kOperator, "topK", o.topK, -1);
        problem_.topK =
            o.topK > 0 && o.topK < problem_.vocabulary ? static_cast<int>(o.topK) : problem_.vocabulary;
        if (o.temperature == 0) problem_.topK = 1;
        problem_.topKs = ReadSetting(arguments_, {o.topKs, "topKs"}, core::kIndexTypes, problem_.rows);

        problem_.topP = o.topP;
        problem_.topPs = ReadProbability("topP", o.topP, 1, {o.topPs, "topPs"});
        problem_.minP = o.minP;
        problem_.minPs = ReadProbability("minP", o.minP, 0, {o.minPs, "minPs"});
        problem_.epsilon = o.epsilon;
        problem_.epsilons = ReadProbability("epsilon", o.epsilon, 0, {o.epsilons, "epsilons"});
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
        if (stages.Gpu() == nullptr || !problem_.ReadsWholeRows()) SelectCandidates(stages);
        stages.OnDevice(
            [&] { RunCpu(stages, problem_); },
            [&] { (problem_.ReadsWholeRows() ? DrawFromWholeRows : DrawFromCandidates)(stages, problem_); });
    }

    void SelectCandidates(core::Stages& stages) {
        const Table best = stages.NewTable(problem_.logits, problem_.CandidateCount(), problem_.logits.type);
        const Table words = stages.NewTable(problem_.logits, problem_.CandidateCount(), X_INT);
        topk::Select(stages, {problem_.logits, best, words});
        problem_.candidateLogits = best;
        problem_.candidateWords = static_cast<const int*>(words.data);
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
