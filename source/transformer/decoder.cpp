// Decoder's public class. It runs the passes and the step of loop/, with the caller in the place of the
// search.
#include <kbest/decoder.h>
#include <kbest/devices.h>
#include <kbest/tensor_init.h>

#include <algorithm>
#include <utility>

#include "core/for_each.h"
#include "core/threads.h"
#include "transformer/loop/packed.h"
#include "transformer/loop/step.h"

namespace kbest {

using namespace transformer;

namespace {

// This bounds the scratch of a pass over sources or prompts, unless one sentence has more.
constexpr std::int64_t kMostPassTokens = 1 << 14;

void CheckContext(const Context& context) {
    if (context.scratch != nullptr || context.dryRun != nullptr)
        core::Fail(kDecoder, "the context has scratch or asks for a dry run, but must do neither");
    if (context.stream.IsCapturing()) core::Fail(kDecoder, "its stream is being captured, but must not be");
}

}  // namespace

struct Decoder::Impl {
    Impl(std::shared_ptr<const Weights> myModel, std::vector<Request> checked, int myBeams,
         const Context& context)
        : model(std::move(myModel)),
          requests(std::move(checked)),
          beams(myBeams),
          rows(std::ssize(requests) * beams),
          mostSteps(std::ranges::min(requests, {}, &Request::maxLength).maxLength),
          site(*model, context, kDecoder),
          list(site, std::ssize(requests), beams),
          choices(MakeTensor({3, rows}, X_INT, site.devID, site.context, kDecoder)) {}
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    ~Impl() { site.WaitForWork(); }

    void Start();
    // The words, the parents or the steps of a search::Beams.
    [[nodiscard]] int* Choices(int kind) const { return static_cast<int*>(choices.data) + kind * rows; }

    std::shared_ptr<const Weights> model;
    std::vector<Request> requests;
    int beams;
    std::int64_t rows;
    std::int64_t mostSteps;
    Site site;
    Round round;  // It gains memory only when a cache doubles, so one lasts for all steps.
    StepList list;
    XTensor choices;
    std::size_t cacheBytes = 0;
    std::vector<std::shared_ptr<Sentence>> sentences;
    int steps = 0;
    bool hasPredicted = false;
};

void Decoder::Impl::Start() {
    std::vector<int> first(choices.unitNum);
    for (std::int64_t row = 0; row < rows; ++row)
        first[row] = static_cast<int>(requests[row / beams].prompt.back());
    round.Upload(site, first, Choices(0));

    std::size_t read = 0;
    std::int64_t tokens = 0;
    for (const Request& request : requests) {
        Sentence& sentence = *sentences.emplace_back(std::make_shared<Sentence>());
        sentence.request = &request;
        sentence.slot = static_cast<int>(sentences.size()) - 1;
        sentence.cache.emplace(*model, request, beams, site.context, cacheBytes);
        tokens += PassTokensOf(request);
        if (tokens < kMostPassTokens && sentences.size() < requests.size()) continue;
        const Sentences some = Sentences(sentences).subspan(std::exchange(read, sentences.size()));
        EncodeSources(site, round, some, cacheBytes);
        ReadPrompts(site, round, some, beams);
        tokens = 0;
    }
}

Decoder::Decoder(const Model& model, std::vector<Request> requests, std::int64_t beams,
                 const Context& context) {
    core::CheckRange(kDecoder, "beams", beams, 1, kMaxGeneratorBeams);
    core::CheckRange(kDecoder, "the number of requests", std::ssize(requests), 1, kMaxDecoderRows / beams);
    CheckDecoderRequests(*model.weights_, requests);
    const DeviceGuard guard(model.Options().devID);
    const core::ThreadCount threads(model.Options().threads);
    CheckContext(context);
    impl_ = std::make_unique<Impl>(model.weights_, std::move(requests), static_cast<int>(beams), context);
    impl_->Start();
}

Decoder::~Decoder() = default;
Decoder::Decoder(Decoder&& other) noexcept = default;
Decoder& Decoder::operator=(Decoder&& other) noexcept = default;

void Decoder::Predict(XTensor& logits) {
    Impl& d = *impl_;
    const Weights& model = *d.model;
    core::Arguments call(kDecoder, {&d.site.anchor, "the model"}, d.site.context);
    call.Output(&logits, "logits", {d.rows, model.spec.decoder.vocabulary}, X_FLOAT);
    const core::Table table = core::TableOf(logits, 1);
    if (table.strides.along != 1)
        call.Fail("logits has a stride of ", table.strides.along, " within a row, but must have 1");
    if (d.steps == d.mostSteps)
        call.Fail("it has predicted ", d.steps,
                  " words, which is the most that maxLength and the model's positions allow");

    const DeviceGuard guard(d.site.devID);
    const core::ThreadCount threads(model.options.threads);
    CheckContext(d.site.context);
    std::vector<StepEntry> entries;
    entries.reserve(d.sentences.size());
    for (const auto& sentence : d.sentences) entries.push_back(d.list.EntryOf(*sentence, d.steps));
    d.list.Set(d.round, std::move(entries));
    core::Stages::Run(call, [&](core::Stages& stages) {
        const Hidden hidden = d.list.Run(stages, {d.Choices(0), d.Choices(1), d.Choices(2)}).hidden;
        RunOutput(stages, model, model.output, hidden, table);
    });
    d.hasPredicted = true;
}

void Decoder::Append(const XTensor& words, const XTensor* parentRows) {
    Impl& d = *impl_;
    core::Arguments call(kDecoder, {&d.site.anchor, "the model"}, d.site.context);
    const auto read = [&](core::Named indices) {
        call.Read(indices, core::kIndexTypes);
        core::CheckShape(kDecoder, indices, {d.rows});
        return core::TableOf(*indices.tensor, 0)(0);
    };
    const TakeChoices take{
        .chosenWords = read({&words, "words"}),
        .parentRows = parentRows != nullptr ? read({parentRows, "parentRows"}) : core::Row{},
        .beams = d.beams,
        .stepCount = d.steps + 1,
        .words = d.Choices(0),
        .parents = d.Choices(1),
        .steps = d.Choices(2)};
    if (!d.hasPredicted) call.Fail("Append must follow a Predict");
    core::Stages::Run(call, [&](core::Stages& stages) {
        core::ForEach(stages, core::Table{.outer = d.rows, .length = 1}, take);
    });
    ++d.steps;
    d.hasPredicted = false;
}

}  // namespace kbest
