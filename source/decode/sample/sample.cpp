// Sample's front: check, run TopK, draw.
#include <kbest/fork.h>
#include <kbest/graph.h>
#include <kbest/sample.h>

#include <limits>

#include "decode/read_rules.h"
#include "decode/sample/row_draw.h"
#include "topk/stage.h"

namespace kbest {
namespace sampling {
namespace {

constexpr const char* kOperator = "Sample";
using core::kFloatTypes;
using core::kIndexTypes;

// Making one checks the inputs.
class Sampler {
public:
    Sampler(const XTensor* logits, const SampleOptions& options)
        : arguments_(kOperator, {logits, decode::kLogitsName}, options.context, kFloatTypes),
          logits_(*logits),
          options_(options) {
        ReadLogits();
        ReadNumbers();
        CheckNoScalarIsReplaced();
        problem_.temperatures = ReadSetting(options.temperatures, "temperatures", kFloatTypes);
        problem_.topKs = ReadSetting(options.topKs, "topKs", kIndexTypes);
        problem_.topPs = ReadSetting(options.topPs, "topPs", kFloatTypes);
        problem_.minPs = ReadSetting(options.minPs, "minPs", kFloatTypes);
        problem_.offsets = ReadSetting(options.offsets, "offsets", kIndexTypes);
        problem_.seeds = ReadSetting(options.seeds, "seeds", kIndexTypes);
        // One seed for all would give every row the same random number.
        if (options.seeds != nullptr) core::CheckShape(kOperator, {options.seeds, "seeds"}, OutputShape());
        if (options.nextOffsets != nullptr) {
            arguments_.Write({options.nextOffsets, "nextOffsets"}, kIndexTypes, options.offsets);
            core::CheckShape(kOperator, {options.nextOffsets, "nextOffsets"}, OutputShape());
            problem_.nextOffsets = core::TableOf(*options.nextOffsets, 1);
        }
        arguments_.WriteStatus(options.status, OutputShape());
    }

    // `logProbs` may be null.
    void Run(core::Target words, core::Target logProbs) {
        arguments_.IndexOutput(words, "the words output", OutputShape(), options_.indexType);
        problem_.words = core::TableOf(*words.tensor, 1);
        if (logProbs.tensor != nullptr) {
            arguments_.Output(logProbs, "the logProbs output", OutputShape(), X_FLOAT);
            problem_.logProbs = core::TableOf(*logProbs.tensor, 1);
        }
        if (problem_.rows > 0) core::Stages::Run(arguments_, [&](core::Stages& stages) { Draw(stages); });
    }

private:
    [[nodiscard]] Shape OutputShape() const { return {problem_.rows}; }

    void ReadLogits() {
        constexpr int kLimit = std::numeric_limits<int>::max();
        if (logits_.order != 2)
            arguments_.Fail(decode::kLogitsName, " has shape ", logits_.ShapeString(),
                            " but must be [rows, words]");
        const std::int64_t words = logits_.dimSize[1];
        if (words < 1 || words > kLimit) {
            arguments_.Fail("logits of shape ", logits_.ShapeString(), " have ", words,
                            " words but must have 1 to ", kLimit);
        }
        problem_.rows = logits_.dimSize[0];
        problem_.vocabulary = static_cast<int>(words);
        problem_.logits = core::TableOf(logits_, 1);
    }

    void ReadNumbers() {
        const SampleOptions& o = options_;
        if (!IsTemperature(o.temperature))
            arguments_.Fail("the temperature is ", o.temperature, " but must be finite and at least 0");
        core::CheckAtLeast(kOperator, "topK", o.topK, 0);
        if (!IsTopP(o.topP)) arguments_.Fail("topP is ", o.topP, " but must be in (0, 1]");
        if (!IsMinP(o.minP)) arguments_.Fail("minP is ", o.minP, " but must be in [0, 1]");
        problem_.topK =
            o.topK > 0 && o.topK < problem_.vocabulary ? static_cast<int>(o.topK) : problem_.vocabulary;
        if (o.temperature == 0 && o.temperatures == nullptr) problem_.topK = 1;
        problem_.temperature = o.temperature;
        problem_.topP = o.topP;
        problem_.minP = o.minP;
        problem_.seed = o.seed;
        problem_.offset = static_cast<std::uint64_t>(o.offset);
    }

    // topK is the exception: it limits topKs.
    void CheckNoScalarIsReplaced() const {
        const SampleOptions& o = options_;
        const auto check = [&](const char* name, auto value, auto byDefault, const XTensor* tensor) {
            if (tensor != nullptr && value != static_cast<decltype(value)>(byDefault))
                arguments_.Fail(name, " is ", value, " but ", name, "s is given too, which replaces it");
        };
        check("temperature", o.temperature, 1, o.temperatures);
        check("topP", o.topP, 1, o.topPs);
        check("minP", o.minP, 0, o.minPs);
        check("seed", std::uint64_t{o.seed}, 0, o.seeds);
        check("offset", std::int64_t{o.offset}, 0, o.offsets);
    }

    [[nodiscard]] bool IsRepeatable() const {
        const SampleOptions& o = options_;
        return o.seed.IsSet() || o.offset.IsSet() || o.seeds != nullptr || o.offsets != nullptr;
    }

    // A graph freezes the seed, so there the rows also count their draws in memory of the graph's own.
    void DrawAnew() {
        problem_.seed = detail::FreshSeed();
        const Stream& stream = options_.context.stream;
        if (logits_.devID < 0 || !stream.IsCapturing()) return;
        problem_.replays = static_cast<std::uint64_t*>(detail::NewGraphMemory(
            options_.context.GetMem(logits_.devID), stream, problem_.rows * sizeof(std::uint64_t)));
    }

    Table ReadSetting(const XTensor* tensor, const char* name, core::Types types) {
        if (tensor == nullptr) return {};
        arguments_.Read({tensor, name}, types);
        if (tensor->order > 1 || (tensor->unitNum != 1 && tensor->unitNum != problem_.rows)) {
            arguments_.Fail(name, " has shape ", tensor->ShapeString(), " but must have shape [",
                            problem_.rows, "], [1] or []");
        }
        return core::TableOf(*tensor, tensor->order);
    }

    void Draw(core::Stages& stages) {
        problem_.faults = stages.Faults();
        if (stages.IsRunning() && !IsRepeatable()) DrawAnew();
        const Table best = stages.NewTable(problem_.logits, problem_.Listed(), logits_.dataType);
        const Table words = stages.NewTable(problem_.logits, problem_.Listed(), X_INT);
        topk::Select(stages, {problem_.logits, best, words});
        problem_.bestLogits = best;
        problem_.bestWords = static_cast<const int*>(words.data);
        stages.OnDevice(
            [&] { RunCpu(stages, problem_); },
            [&] { (problem_.ReadsWholeRows() ? DrawFromWholeRows : DrawFromShortlists)(stages, problem_); });
    }

    core::Arguments arguments_;
    const XTensor& logits_;
    const SampleOptions& options_;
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

std::size_t SampleScratchBytes(InputTensor logits, const SampleOptions& options) {
    return core::ScratchBytesOf(options, [&](const SampleOptions& dry) { Sample(logits, dry); });
}

}  // namespace kbest
