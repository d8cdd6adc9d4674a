// The C functions of BeamSearch.
#include <kbest/devices.h>

#include <array>
#include <iterator>
#include <utility>
#include <vector>

#include "search_options.h"

using namespace kbest;
using namespace kbest::capi;

namespace {

// In the order of KBEST_SEARCH_WORDS and its fellows.
constexpr std::array kTensors = {&BeamSearch::Words,       &BeamSearch::Parents,    &BeamSearch::ParentRows,
                                 &BeamSearch::Scores,      &BeamSearch::StepCounts, &BeamSearch::DoneFlags,
                                 &BeamSearch::AllDoneFlag, &BeamSearch::Status};
static_assert(kTensors.size() == KBEST_SEARCH_STATUS + 1);

// Hypotheses, and the C structs that point into them.
class LentResults {
public:
    LentResults() = default;
    explicit LentResults(std::vector<std::vector<Hypothesis>> results) : results_(std::move(results)) {
        for (const std::vector<Hypothesis>& found : results_) {
            std::vector<kbest_hypothesis>& own = hypotheses_.emplace_back();
            for (const Hypothesis& one : found) {
                own.push_back({.words = {one.words.data(), one.words.size()},
                               .word_scores = one.wordScores.data(),
                               .log_prob = one.logProb,
                               .score = one.score,
                               .has_end_word = one.hasEndWord ? 1 : 0,
                               .reserved = 0});
            }
            lists_.push_back({own.data(), own.size()});
        }
    }

    [[nodiscard]] const kbest_hypotheses* Lists() const { return lists_.data(); }

private:
    std::vector<std::vector<Hypothesis>> results_;
    std::vector<std::vector<kbest_hypothesis>> hypotheses_;
    std::vector<kbest_hypotheses> lists_;
};

}  // namespace

struct kbest_search {
    explicit kbest_search(BeamSearch made) : search(std::move(made)) {
        for (std::size_t i = 0; i < kTensors.size(); ++i) {
            const XTensor& tensor = (search.*kTensors[i])();
            tensors[i] =
                KBEST_TENSOR_INIT(tensor.data, tensor.dataType, tensor.devID, tensor.order, tensor.dimSize);
        }
    }

    BeamSearch search;
    std::array<kbest_tensor, kTensors.size()> tensors{};
    LentResults results;
};

namespace {

// Runs work(arguments, the search) with the caller's context.
template <class Work>
kbest_status WithSearch(const char* function, kbest_search* given, const kbest_context* context,
                        const Work& work) {
    return Guarded(function, [&](Arguments& arguments) {
        BeamSearch& search = arguments.NotNull(given, "search").search;
        search.SetContext(arguments.ContextOn(search.Scores().devID, context));
        work(arguments, search);
    });
}

}  // namespace

kbest_status kbest_search_create(int64_t sentences, int64_t words, int32_t device,
                                 const kbest_search_options* options, const kbest_search_batch* batch,
                                 const kbest_context* context, kbest_search** search) {
    return Guarded(__func__, [&](Arguments& arguments) {
        arguments.NotNull(search, "search") = nullptr;
        GDevs.CheckDevice(device, arguments.Function());
        *search = new kbest_search(BeamSearch(
            sentences, words, device, Convert(arguments, options, arguments.ContextOn(device, context)),
            Convert(arguments, batch, sentences)));
    });
}

void kbest_search_destroy(kbest_search* search) { delete search; }

kbest_status kbest_search_reset(kbest_search* search, const kbest_search_batch* batch,
                                const kbest_context* context) {
    return WithSearch("kbest_search_reset", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Reset(Convert(arguments, batch, own.DoneFlags().unitNum));
    });
}

kbest_status kbest_search_admit(kbest_search* search, int64_t slot, const kbest_search_sentence* sentence,
                                const kbest_context* context) {
    return WithSearch("kbest_search_admit", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Admit(slot, Convert(arguments, sentence));
    });
}

kbest_status kbest_search_step(kbest_search* search, const kbest_tensor* logits,
                               const kbest_search_step_options* options, const kbest_context* context) {
    return WithSearch("kbest_search_step", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.Step(*arguments.Tensor(logits, "logits"), Convert(arguments, options));
    });
}

kbest_status kbest_search_step_scratch_bytes(const kbest_search* search, const kbest_tensor* logits,
                                             const kbest_search_step_options* options, size_t* bytes) {
    return Guarded(__func__, [&](Arguments& arguments) {
        const BeamSearch& own = arguments.NotNull(search, "search").search;
        arguments.NotNull(bytes, "bytes") =
            own.ScratchBytes(*arguments.Tensor(logits, "logits"), Convert(arguments, options));
    });
}

kbest_status kbest_search_reorder_caches(kbest_search* search, const kbest_tensor* const* caches,
                                         size_t count, int32_t position_dim,
                                         const kbest_reorder_options* options, const kbest_context* context) {
    return WithSearch(
        "kbest_search_reorder_caches", search, context, [&](Arguments& arguments, BeamSearch& own) {
            std::vector<XTensor*> tensors;
            for (size_t i = 0; i < count; ++i)
                tensors.push_back(
                    arguments.Tensor((&arguments.NotNull(caches, "caches"))[i], "one of caches"));
            own.ReorderCaches(tensors, position_dim, Convert(arguments, options));
        });
}

kbest_status kbest_search_tensor(const kbest_search* search, int32_t which, const kbest_tensor** tensor) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        if (which < 0 || which >= std::ssize(kTensors))
            arguments.Fail("which is ", which, " but must be in [0, ", kTensors.size() - 1, "]");
        arguments.NotNull(tensor, "tensor") = &arguments.NotNull(search, "search").tensors[which];
    });
}

kbest_status kbest_search_live_words(kbest_search* search, const kbest_tensor* words,
                                     const kbest_tensor* stable_lengths, const kbest_context* context) {
    return WithSearch("kbest_search_live_words", search, context, [&](Arguments& arguments, BeamSearch& own) {
        own.CopyLiveWords(*arguments.Tensor(words, "words"),
                          *arguments.Tensor(stable_lengths, "stable_lengths"));
    });
}

kbest_status kbest_search_is_done(kbest_search* search, int32_t* is_done, const kbest_context* context) {
    return WithSearch("kbest_search_is_done", search, context, [&](Arguments& arguments, BeamSearch& own) {
        int32_t& answer = arguments.NotNull(is_done, "is_done");
        answer = own.IsDone() ? 1 : 0;
    });
}

kbest_status kbest_search_results(kbest_search* search, const kbest_hypotheses** results,
                                  const kbest_context* context) {
    return WithSearch("kbest_search_results", search, context, [&](Arguments& arguments, BeamSearch& own) {
        const kbest_hypotheses*& answer = arguments.NotNull(results, "results");
        search->results = LentResults(own.Results());
        answer = search->results.Lists();
    });
}

kbest_status kbest_search_take(kbest_search* search, int64_t slot, kbest_hypotheses* hypotheses,
                               const kbest_context* context) {
    return WithSearch("kbest_search_take", search, context, [&](Arguments& arguments, BeamSearch& own) {
        kbest_hypotheses& answer = arguments.NotNull(hypotheses, "hypotheses");
        search->results = LentResults({own.Take(slot)});
        answer = *search->results.Lists();
    });
}
