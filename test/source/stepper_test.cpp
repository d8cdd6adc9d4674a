#include "decode/beam_search/stepper/stepper.h"

#include <gmock/gmock.h>
#include <kbest/kbest.h>
#include <kbest/recording.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <random>

#include "core/arguments.h"
#include "support/devices.h"

namespace kbest::test::stepping {
namespace {

using search::Capacity;
using search::Stepper;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

constexpr float kBanned = -INFINITY;
constexpr std::int64_t kEnd = 2;
constexpr Capacity kCapacity{.slots = 5, .maxLength = 12, .maxPromptLength = 3};

struct Input {
    BeamSearchSentence rules = {.prompt = {0}};
    std::uint64_t key = 0;   // for the model, and the seed
    int abandonedAfter = 0;  // steps, or 0 for never
    int nanAt = -1;          // the step whose logits are bad
};

// A made-up model. It favours a few words, so that they repeat and the rules have work.
struct Model {
    SearchSettings settings;
    std::int64_t vocabulary = 37;

    [[nodiscard]] Phrase Words() const {
        Phrase all(vocabulary);
        std::iota(all.begin(), all.end(), 0);
        return settings.shortlist.empty() ? all : settings.shortlist;
    }

    [[nodiscard]] std::vector<float> Logits(const Input& input, const Phrase& before) const {
        std::uint64_t hash = input.key;
        for (const std::int64_t word : before) hash = hash * 1000003 + word + 1;
        std::mt19937_64 random(hash);
        std::vector<float> logits;
        for (const std::int64_t word : Words()) {
            const float liking = word < 7 || word == vocabulary - 1 ? 2.0F : -4.0F;
            logits.push_back(static_cast<float>(random() >> 40) * 0x1p-22F - 3 + liking);
        }
        if (std::ssize(before) == input.nanAt) logits[1] = NAN;
        return logits;
    }
};

std::int64_t MaxLengthOf(const Input& input) {
    return input.rules.maxLength < 0 ? kCapacity.maxLength : input.rules.maxLength;
}

bool Holds(const Phrase& words, std::int64_t word) { return std::ranges::count(words, word) > 0; }

// The rules and the searches as Transformers' manual gives them, with nothing shared with the library.
class Reference {
public:
    Reference(const Model& model, const Input& input) : model_(model), s_(model.settings), input_(input) {}

    [[nodiscard]] std::vector<Hypothesis> Search() const {
        std::vector<Hypothesis> live(1);
        std::vector<Hypothesis> ended;
        for (std::int64_t length = 1; length <= MaxLengthOf(input_) && !live.empty(); ++length) {
            const std::vector<Hypothesis> next = BestContinuations(std::exchange(live, {}));
            for (std::int64_t rank = 0; rank < std::ssize(next); ++rank) {
                const bool ends = next[rank].hasEndWord || length == MaxLengthOf(input_);
                if (ends && rank < s_.beams) ended.push_back(next[rank]);
                if (!ends && std::ssize(live) < s_.beams) live.push_back(next[rank]);
            }
            std::ranges::stable_sort(ended, std::greater(), &Hypothesis::score);
            if (std::ssize(ended) < s_.beams) continue;
            if (s_.beams == 1 || s_.stopRule == StopRule::ListFull) break;
            const bool isHopeless = !live.empty() && live[0].score <= ended[s_.beams - 1].score;
            if (s_.stopRule == StopRule::CurrentLength && isHopeless) break;
        }
        if (std::ssize(ended) > s_.nBest) ended.resize(s_.nBest);
        return ended;
    }

private:
    static void Normalise(std::vector<float>& row) {
        double sum = 0;
        for (const double x : row) sum += std::exp(x);
        for (float& x : row) x = sum > 0 ? static_cast<float>(x - std::log(sum)) : kBanned;
    }

    [[nodiscard]] bool IsBanned(Phrase history, std::int64_t word) const {
        const std::int64_t length = std::ssize(history) - std::ssize(input_.rules.prompt) + 1;
        history.push_back(word);
        const auto completes = [&](const Phrase& sequence) {
            return sequence.size() <= history.size() &&
                   std::equal(sequence.rbegin(), sequence.rend(), history.rbegin());
        };
        const auto last = history.end() - 1;
        const std::int64_t n = s_.noRepeatNgramSize;
        return Holds(s_.bannedWords, word) || Holds(input_.rules.bannedWords, word) ||
               (Holds(s_.endWords, word) && length < input_.rules.minLength) ||
               std::ranges::any_of(s_.bannedSequences, completes) ||
               std::ranges::any_of(input_.rules.bannedSequences, completes) ||
               (n > 0 && n <= std::ssize(history) &&
                std::search(history.begin(), last, history.end() - n, history.end()) != last);
    }

    [[nodiscard]] std::vector<float> LogProbs(const Phrase& before) const {
        const Phrase words = model_.Words();
        std::int64_t forced = std::ssize(before) + 1 == MaxLengthOf(input_) ? s_.forcedLastWord : -1;
        if (before.size() < input_.rules.prefix.size()) forced = input_.rules.prefix[before.size()];
        Phrase history = input_.rules.prompt;
        history.insert(history.end(), before.begin(), before.end());

        std::vector<float> row = model_.Logits(input_, before);
        const float penalty = s_.repetitionPenalty;
        const bool actsOnLogits = s_.sampling || (s_.beams == 1 && penalty != 1);
        if (!actsOnLogits) Normalise(row);
        for (std::size_t i = 0; i < row.size(); ++i) {
            if (Holds(history, words[i])) row[i] = row[i] < 0 ? row[i] * penalty : row[i] / penalty;
            if (IsBanned(history, words[i])) row[i] = kBanned;
            if (forced >= 0) row[i] = words[i] == forced ? 0 : kBanned;
        }
        const bool draws = s_.sampling && std::ranges::max(row) > kBanned;
        const std::int64_t drawn = draws ? Draw(row, std::ssize(before)) : -1;
        if (actsOnLogits || s_.renormalize) Normalise(row);
        for (std::int64_t i = 0; draws && i < std::ssize(row); ++i) row[i] = i == drawn ? row[i] : kBanned;
        return row;
    }

    [[nodiscard]] std::int64_t Draw(std::vector<float>& row, std::int64_t step) const {
        SampleOptions options{.temperature = s_.sampling->temperature};
        options.topK = s_.sampling->topK;
        options.topP = s_.sampling->topP;
        options.minP = s_.sampling->minP;
        options.epsilon = s_.sampling->epsilon;
        options.seed = input_.key;
        options.offset = step;
        return Sample(WrapTensor(row.data(), {1, std::ssize(row)}, X_FLOAT, -1), options)
            .words.ToVector<int>()[0];
    }

    [[nodiscard]] std::vector<Hypothesis> BestContinuations(const std::vector<Hypothesis>& live) const {
        const Phrase words = model_.Words();
        std::vector<Hypothesis> next;
        for (const Hypothesis& beam : live) {
            const std::vector<float> row = LogProbs(beam.words);
            const float least = [&, sorted = row]() mutable {
                std::ranges::sort(sorted, std::greater());
                return sorted[std::min(row.size() - 1, s_.beams + s_.endWords.size())];
            }();
            for (std::size_t i = 0; i < row.size(); ++i) {
                if (row[i] == kBanned || row[i] < least) continue;
                Hypothesis& longer = next.emplace_back(beam);
                longer.words.push_back(words[i]);
                longer.wordScores.push_back(row[i]);
                longer.logProb += row[i];
                longer.score =
                    longer.logProb / std::pow(static_cast<float>(longer.words.size()), s_.lengthExponent);
                longer.hasEndWord = Holds(s_.endWords, words[i]);
            }
        }
        std::ranges::stable_sort(next, std::greater(), &Hypothesis::logProb);
        return next;
    }

    const Model& model_;
    const SearchSettings& s_;
    const Input& input_;
};

struct Outcome {
    std::vector<Hypothesis> hypotheses;
    FaultKind fault = kFaultNone;
    std::vector<Phrase> settled;  // after each step
};

// Gives each beam its parent's words and its own.
void FollowParents(std::vector<Phrase>& beams, const int* words, const int* parents) {
    const std::vector<Phrase> before = beams;
    for (std::size_t beam = 0; beam < beams.size(); ++beam) {
        beams[beam] = before[parents[beam]];
        beams[beam].push_back(words[beam]);
    }
}

// A loop like the Generator's. Sentences join as slots come free, some sit a step out, their order changes,
// and reports are read `lag` steps late. On a GPU it replays a recorded step until Admit says otherwise.
class Loop {
public:
    Loop(const Model& model, int devID, int lag, const Capacity& capacity = kCapacity)
        : model_(model),
          devID_(devID),
          lag_(lag),
          beams_(model.settings.beams),
          width_(std::ssize(model.Words())),
          context_{.stream = Stream::Create(devID)},
          stepper_(model.settings, model.vocabulary, capacity, devID, context_),
          running_(capacity.slots),
          logits_(MakeTensor({(capacity.slots + 1) * beams_, width_}, X_FLOAT, devID, context_)),
          slots_(MakeTensor({capacity.slots + 1}, X_INT, devID, context_)) {}
    ~Loop() { context_.stream.Synchronize(); }

    std::vector<Outcome> Run(const std::vector<Input>& inputs) {
        std::vector<Outcome> outcomes(inputs.size());
        for (std::size_t next = 0;;) {
            std::vector<int> slots{-1};
            bool isBusy = false;
            for (int slot = 0; slot < std::ssize(running_); ++slot) {
                if (running_[slot].input == nullptr && next < inputs.size()) {
                    Admit(slot, inputs[next], outcomes[next]);
                    ++next;
                }
                isBusy |= running_[slot].input != nullptr;
                if (running_[slot].input != nullptr && random_() % 4 != 0) slots.push_back(slot);
            }
            if (!isBusy) return outcomes;
            std::ranges::shuffle(slots, random_);
            Step(slots);
            for (const int slot : slots) {
                if (slot >= 0) Read(slot);
            }
        }
    }

    std::size_t ScratchBytes(int count) {
        std::size_t bytes = 0;
        RunStages({.dryRun = &bytes}, count);
        return bytes;
    }

private:
    struct Running {
        const Input* input = nullptr;
        Outcome* outcome = nullptr;
        std::vector<Phrase> beams = {};
        int steps = 0;
        int read = 0;
    };

    std::vector<int> Download(const int* numbers, std::int64_t count) const {
        std::vector<int> host(count);
        XMemCopy(host.data(), -1, numbers, devID_, count * sizeof(int), context_.stream);
        return host;
    }

    void Admit(int slot, const Input& input, Outcome& outcome) {
        if (stepper_.Admit(slot, input.rules, input.key)) recorded_.clear();
        const std::shared_ptr<void> start = stepper_.StartAdmitted();
        running_[slot] = {&input, &outcome, std::vector<Phrase>(beams_)};
        EXPECT_EQ(Download(stepper_.GetBeams().words + slot * beams_, 1)[0], input.rules.prompt.back());
    }

    void RunStages(const Context& context, int count) {
        const core::Arguments arguments("test", {&logits_, "the logits"}, context);
        core::Stages::Run(arguments, [&](core::Stages& stages) {
            stepper_.Step(stages, core::Table::Dense(logits_.data, X_FLOAT, count * beams_, 1, width_),
                          static_cast<const int*>(slots_.data), count);
        });
    }

    void Step(const std::vector<int>& slots) {
        std::vector<float> logits;
        for (const int slot : slots) {
            for (int beam = 0; beam < beams_; ++beam) {
                const std::vector<float> row =
                    slot < 0 ? std::vector<float>(width_, NAN)
                             : model_.Logits(*running_[slot].input, running_[slot].beams[beam]);
                logits.insert(logits.end(), row.begin(), row.end());
            }
        }
        XMemCopy(logits_.data, devID_, logits.data(), -1, logits.size() * sizeof(float), context_.stream);
        XMemCopy(slots_.data, devID_, slots.data(), -1, slots.size() * sizeof(int), context_.stream);
        const int count = static_cast<int>(slots.size());
        if (devID_ < 0) return RunStages(context_, count);

        if (!recorded_.contains(count)) {
            Context context = context_;
            context.scratchBytes = ScratchBytes(count);
            const auto bytes = static_cast<std::int64_t>(context.scratchBytes);
            context.scratch = scratch_.emplace_back(MakeTensor({bytes}, X_INT8, devID_, context_)).data;
            recorded_.emplace(count, detail::Recording(context.stream, [&] { RunStages(context, count); }));
        }
        recorded_.at(count).Replay();
    }

    void Read(int slot) {
        Running& own = running_[slot];
        const search::Beams beams = stepper_.GetBeams();
        FollowParents(own.beams, Download(beams.words + slot * beams_, beams_).data(),
                      Download(beams.parents + slot * beams_, beams_).data());
        if (++own.steps == own.input->abandonedAfter) own.input = nullptr;
        if (own.input == nullptr || own.steps - own.read <= lag_) return;

        ++own.read;
        const bool isDone = stepper_.ReadStep(slot);
        // Only the new words are asked for, as a stream of them would.
        Phrase settled = own.outcome->settled.empty() ? Phrase() : own.outcome->settled.back();
        for (const std::int64_t word : stepper_.SettledWords(slot, std::ssize(settled)))
            settled.push_back(word);
        own.outcome->settled.push_back(settled);
        if (!isDone) return;
        own.outcome->hypotheses = stepper_.Hypotheses(slot);
        own.outcome->fault = stepper_.Fault(slot);
        if (own.outcome->fault == kFaultNone) {
            EXPECT_EQ(Download(beams.steps + slot, 1)[0], MaxLengthOf(*own.input) > 0 ? own.read : 0);
        }
        own.input = nullptr;
    }

    const Model& model_;
    int devID_;
    int lag_;
    std::int64_t beams_;
    std::int64_t width_;
    Context context_;
    Stepper stepper_;
    std::vector<Running> running_;
    XTensor logits_;
    XTensor slots_;
    std::deque<XTensor> scratch_;
    std::map<int, detail::Recording> recorded_;  // by count
    std::mt19937 random_{7};
};

void ExpectSame(const std::vector<Hypothesis>& found, const std::vector<Hypothesis>& expected, float error) {
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
        ASSERT_EQ(found[i].words, expected[i].words);
        EXPECT_THAT(found[i].wordScores,
                    ::testing::Pointwise(::testing::FloatNear(error), expected[i].wordScores));
        EXPECT_NEAR(found[i].logProb, expected[i].logProb, error);
        EXPECT_NEAR(found[i].score, expected[i].score, error);
        EXPECT_EQ(found[i].hasEndWord, expected[i].hasEndWord);
    }
}

// Plain ones come first, so that the others turn rules on in the midst of a search.
std::vector<Input> MixedInputs(std::size_t count = 16) {
    std::vector<Input> inputs(count);
    for (std::size_t i = 0; i < count; ++i) {
        BeamSearchSentence& rules = inputs[i].rules;
        inputs[i].key = 0x9E3779B97F4A7C15 * (i + 1);
        if (i % 3 == 1) rules.prompt = {1, 20, 4};
        if (i % 4 == 2) rules.maxLength = 6;
        if (i % 5 == 3) rules.prefix = {5, 1};
        if (i == 4) inputs[i].abandonedAfter = 5;
        if (i == 9) rules.maxLength = 0;
        if (i >= 6 && i % 2 == 0) rules.minLength = 5;
        if (i >= 6 && i % 3 == 1) rules.bannedWords = {3, 21};
        if (i >= 6 && i % 4 == 3) rules.bannedSequences = {{4, 5}, {0, 6}, {6, 4, 3}};
    }
    return inputs;
}

class StepperTest : public DeviceTest {
protected:
    void ExpectReference(const Model& model, const std::vector<Input>& inputs = MixedInputs()) {
        const int lag = runs_++ % search::kMostUnreadSteps;
        const std::vector<Outcome> outcomes =
            Loop(model, devID, search::kMostUnreadSteps - 1 - lag).Run(inputs);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            SCOPED_TRACE(MakeMessage("run ", runs_, ", sentence ", i));
            if (inputs[i].abandonedAfter > 0) continue;
            EXPECT_EQ(outcomes[i].fault, kFaultNone);
            ExpectSame(outcomes[i].hypotheses, Reference(model, inputs[i]).Search(), 5e-5F);
            if (outcomes[i].hypotheses.empty()) continue;
            EXPECT_EQ(outcomes[i].settled.back(), outcomes[i].hypotheses[0].words);
        }
    }

private:
    int runs_ = 0;
};
KBEST_TEST_ON_ALL_DEVICES(StepperTest);

SearchSettings WithEveryRule(std::int64_t beams) {
    return {.beams = beams,
            .endWords = {kEnd},
            .forcedLastWord = kEnd,
            .bannedWords = {0, 36},
            .bannedSequences = {{1, 3}, {5, 5}},
            .noRepeatNgramSize = 2};
}

TEST_P(StepperTest, StopsAsTransformersDoes) {
    for (const StopRule rule : {StopRule::Exact, StopRule::CurrentLength, StopRule::ListFull}) {
        for (const std::int64_t nBest : {1, 3})
            ExpectReference({{.beams = 3, .nBest = nBest, .endWords = {kEnd}, .stopRule = rule}});
        ExpectReference({{.beams = 1, .endWords = {kEnd}, .lengthExponent = 2, .stopRule = rule}});
    }
}

TEST_P(StepperTest, AppliesTheRulesBeforeOrAfterNormalising) {
    for (const std::int64_t beams : {1, 4}) {
        for (const bool renormalize : {false, true}) {
            for (const float penalty : {1.0F, 1.7F, 0.6F}) {
                SearchSettings settings = WithEveryRule(beams);
                settings.renormalize = renormalize;
                settings.repetitionPenalty = penalty;
                ExpectReference({settings});
            }
        }
    }
}

TEST_P(StepperTest, RenormalisesLongRowsAndAmongManyEndWords) {
    SearchSettings settings = WithEveryRule(2);
    settings.renormalize = true;
    settings.bannedWords = {0, 2500};  // the likely words of the first and the last chunk
    ExpectReference({settings, 2501}, MixedInputs(8));
    settings.bannedWords = {0};
    settings.endWords = {kEnd, 6, 10, 11, 12, 13, 14, 15, 16};
    ExpectReference({settings});
    settings.renormalize = false;
    ExpectReference({settings});
}

TEST_P(StepperTest, DrawsWhatSampleWouldForTheSentenceAlone) {
    const SamplingSettings all[] = {{},
                                    {.temperature = 0},
                                    {.temperature = 1.5F, .topK = 3},
                                    {.temperature = 0.8F, .topP = 0.8F, .minP = 0.05F, .epsilon = 0.02F}};
    SearchSettings settings = WithEveryRule(1);
    for (const SamplingSettings& sampling : all) {
        settings.sampling = sampling;
        settings.repetitionPenalty = sampling.topK > 0 ? 1.4F : 1;
        ExpectReference({settings});
    }
    settings.sampling = {.topP = 0.9F};
    ExpectReference({settings, 1500}, MixedInputs(8));
}

TEST_P(StepperTest, SpeaksInFullIdsWithAShortlist) {
    for (const std::int64_t beams : {1, 3}) {
        SearchSettings settings = WithEveryRule(beams);
        settings.shortlist = {30, 5, 2, 6, 1, 3, 17, 36};  // without the prompts' 0, 4 and 20
        settings.repetitionPenalty = 1.3F;
        settings.renormalize = true;
        if (beams == 1) settings.sampling.emplace();
        ExpectReference({settings});
    }
}

TEST_P(StepperTest, ARowWithEveryWordBannedDiesWithNoFault) {
    SearchSettings settings{.beams = 2, .noRepeatNgramSize = 1, .renormalize = true, .shortlist = {1, 5, 7}};
    const std::vector<Input> inputs(2);
    ASSERT_TRUE(Reference({settings}, inputs[0]).Search().empty());
    ExpectReference({settings}, inputs);
    settings.beams = 1;
    settings.sampling.emplace();
    ExpectReference({settings}, inputs);
}

TEST_P(StepperTest, BadDataEndsItsSentenceAlone) {
    SearchSettings plain{.beams = 3, .endWords = {kEnd}};
    SearchSettings hiding = plain;  // bans the word that has the NaN
    hiding.bannedWords = {1};
    hiding.renormalize = true;
    SearchSettings penalising = hiding;
    penalising.repetitionPenalty = 2;
    const SearchSettings drawing{.beams = 1, .endWords = {kEnd}, .sampling = SamplingSettings{}};
    for (const SearchSettings& settings : {plain, hiding, penalising, drawing}) {
        const Model model{settings};
        std::vector<Input> inputs = MixedInputs(12);
        inputs[0].nanAt = 2;
        inputs[0].rules.minLength = 5;
        const std::vector<Outcome> outcomes = Loop(model, devID, 2).Run(inputs);
        EXPECT_EQ(outcomes[0].fault, kFaultScore);
        EXPECT_EQ(outcomes[0].settled.size(), 3U);
        EXPECT_TRUE(outcomes[0].hypotheses.empty());
        for (std::size_t i = 1; i < inputs.size(); ++i) {
            EXPECT_EQ(outcomes[i].fault, kFaultNone);
            if (inputs[i].abandonedAfter > 0) continue;
            ExpectSame(outcomes[i].hypotheses, Reference(model, inputs[i]).Search(), 5e-5F);
        }
    }
}

// Searches one sentence with the public class.
Outcome SearchAlone(const Model& model, const Input& input, int devID) {
    const std::int64_t beams = model.settings.beams;
    BeamSearch search(1, model.vocabulary, devID,
                      {.beams = beams,
                       .nBest = model.settings.nBest,
                       .maxLength = kCapacity.maxLength,
                       .endWords = {kEnd},
                       .lengthPenalty = LengthPenalty::Power,
                       .scoreForcedWords = false,
                       .maxPromptLength = kCapacity.maxPromptLength});
    search.Admit(0, input.rules);
    XTensor logits = MakeTensor({beams, model.vocabulary}, X_FLOAT, devID);
    XTensor words = MakeTensor({1, beams, kCapacity.maxLength}, X_INT64, devID);
    XTensor stable = MakeTensor({1}, X_INT, devID);
    Outcome outcome;
    std::vector<Phrase> paths(beams);
    do {
        std::vector<float> rows;
        for (const Phrase& path : paths)
            std::ranges::copy(model.Logits(input, path), std::back_inserter(rows));
        logits.SetData(rows.data(), logits.unitNum);
        search.Step(logits);
        FollowParents(paths, search.Words().ToVector<int>().data(), search.Parents().ToVector<int>().data());
        search.CopyLiveWords(words, stable);
        outcome.settled.emplace_back(words.ToVector<std::int64_t>()).resize(stable.ToVector<int>()[0]);
    } while (!search.IsDone());
    outcome.hypotheses = search.Take(0);
    return outcome;
}

TEST_P(StepperTest, FindsAndSettlesWhatBeamSearchDoes) {
    std::vector<Input> inputs = MixedInputs();
    inputs[8].rules.requiredPhrases = {{{30, 31}}};
    inputs[13].rules.requiredPhrases = {{{9}, {10, 11}}, {{25}}};
    // The second has too many candidates for a GPU's selection kernel.
    for (const std::int64_t beams : {4, 330}) {
        const Model model{{.beams = beams, .nBest = 2, .endWords = {kEnd}}};
        if (beams > 4) inputs = {inputs[2], inputs[6]};
        const std::vector<Outcome> outcomes = Loop(model, devID, search::kMostUnreadSteps).Run(inputs);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (inputs[i].abandonedAfter > 0) continue;
            const Outcome alone = SearchAlone(model, inputs[i], devID);
            ExpectSame(outcomes[i].hypotheses, alone.hypotheses, 0);
            EXPECT_EQ(outcomes[i].settled, alone.settled) << "sentence " << i;
        }
    }
}

TEST_P(StepperTest, PlansAStepByItsCountAndNotByTheCapacity) {
    const Model model{WithEveryRule(4), 3000};
    Loop wide(model, devID, 0, {.slots = 256, .maxLength = 12});
    EXPECT_EQ(wide.ScratchBytes(1), Loop(model, devID, 0, {.slots = 1, .maxLength = 12}).ScratchBytes(1));
    EXPECT_GT(wide.ScratchBytes(256), wide.ScratchBytes(1));
}

TEST_P(StepperTest, AdmitTellsWhenAStepChanges) {
    const Context context{.stream = Stream::Create(devID)};
    Stepper stepper({.endWords = {kEnd}}, 37, kCapacity, devID, context);
    const BeamSearchSentence changing[] = {{.minLength = 3}, {.requiredPhrases = {{{5}}}}};
    for (const BeamSearchSentence& sentence : changing) {
        EXPECT_FALSE(stepper.Admit(0, {.prompt = {1}, .prefix = {4}}, 0));
        EXPECT_TRUE(stepper.Admit(1, sentence, 0));
        EXPECT_FALSE(stepper.Admit(2, sentence, 0));
    }
    context.stream.Synchronize();
    EXPECT_THAT([&] { stepper.ReadStep(0); }, ThrowsMessage<Error>(HasSubstr("that of step 1")));
}

TEST(StepperCheckTest, RefusesWhatTheStepperWouldAndNamesNoOperator) {
    struct Refusal {
        const char* message;
        SearchSettings settings;
        BeamSearchSentence sentence = {};
        Capacity capacity = kCapacity;
    };
    const SearchSettings listed{.shortlist = {2, 5}};
    const SearchSettings drawing{.beams = 1, .sampling = SamplingSettings{}};
    const XTensor bias = MakeTensor({37}, X_FLOAT, -1);
    const Refusal refusals[] = {
        {"beams is 0", {.beams = 0}},
        {"nBest is 5 but must be in [1, 4]", {.nBest = 5}},
        {"beams is 4 but sampling needs 1", {.sampling = SamplingSettings{}}},
        {"topP is 2", {.beams = 1, .sampling = SamplingSettings{.topP = 2}}},
        {"startWord is 37", {.startWord = 37}},
        {"repetitionPenalty is 0", {.repetitionPenalty = 0}},
        {"shortlist holds 37 but a word must be in [0, 36]", {.shortlist = {1, 37}}},
        {"shortlist holds 4 twice", {.shortlist = {4, 1, 4}}},
        {"endWords holds 3, which is not in the shortlist", {.endWords = {3}, .shortlist = {2, 5}}},
        {"prefix holds 3, which is not in the shortlist", listed, {.prefix = {3}}},
        {"prompt holds 37", listed, {.prompt = {37}}},
        {"prompt has 4 words", {}, {.prompt = {1, 1, 1, 1}}},
        {"maxLength is 13", {}, {.maxLength = 13}},
        {"requiredPhrases has 1 terms", drawing, {.requiredPhrases = {{{5}}}}},
        {"a sentence has a logitBias", {}, {.logitBias = &bias}},
        {"4096 sentences with beams = 4", {}, {}, {.slots = 4096, .maxLength = 1 << 20}},
        {"the sentences' phrases and bans need",
         {.beams = 4096},
         {.bannedSequences = std::vector<Phrase>(70000, {1, 2})},
         {}}};
    for (const auto& refusal : refusals) {
        const auto refuses = ThrowsMessage<InvalidArgument>(StartsWith(refusal.message));
        EXPECT_THAT([&] { search::Checker(refusal.settings, 37, refusal.capacity).Check(refusal.sentence); },
                    refuses);
        EXPECT_THAT(
            [&] { Stepper(refusal.settings, 37, refusal.capacity, -1, {}).Admit(0, refusal.sentence, 0); },
            refuses);
    }
}

}  // namespace
}  // namespace kbest::test::stepping
