// How a folder's generation settings and a call's options become a Generator's settings and requests.
#include "settings/requests.h"
#include "support/errors.h"
#include "translate/tiny_folder.h"

namespace kbest::test::settings {

using namespace translate;

// Of a model with 100 words, whose start token is 3 unless `fields` says otherwise.
FolderSettings Read(const std::string& fields, bool isModelConfig = false) {
    JsonObject object(fields, "settings.json");
    object.AddDefaults(JsonObject(R"({"decoder_start_token_id": 3})", ""));
    return ReadFolderSettings(object, isModelConfig, 100);
}

Request RequestOf(const std::string& fields, const TranslateOptions& options = {},
                  const Phrase& source = {5}) {
    return MakeRequests(Read(fields), {.decoder = {.vocabulary = 100}}, {source}, options).at(0);
}

TEST(FolderSettings, HaveTheDefaultsOfGenerateButFourBeams) {
    EXPECT_EQ(MakeSettings(Read("{}"), {}),
              (SearchSettings{.beams = 4, .startWord = 3, .stopRule = StopRule::CurrentLength}));
    EXPECT_EQ(MakeSettings(Read(R"({"do_sample": true})"), {}).sampling, SamplingSettings{.topK = 50});
}

TEST(FolderSettings, GiveWayToACallsOptions) {
    const FolderSettings folder = Read(R"({
        "eos_token_id": [2, 7], "forced_eos_token_id": 2, "num_beams": 6, "num_return_sequences": 2,
        "length_penalty": 0.5, "early_stopping": true, "no_repeat_ngram_size": 3, "repetition_penalty": 1.5,
        "bad_words_ids": [[9], [7], [4, 2]], "suppress_tokens": [11, 100], "renormalize_logits": true,
        "temperature": 0.25, "top_k": 7, "top_p": 0.5, "min_p": 0.125, "epsilon_cutoff": 0.0625})");
    SearchSettings expected{.beams = 6,
                            .nBest = 2,
                            .startWord = 3,
                            .endWords = {2, 7},
                            .forcedLastWord = 2,
                            .lengthExponent = 0.5F,
                            .stopRule = StopRule::ListFull,
                            .bannedWords = {9, 11},
                            .bannedSequences = {{4, 2}},
                            .noRepeatNgramSize = 3,
                            .repetitionPenalty = 1.5F,
                            .renormalize = true};
    EXPECT_EQ(MakeSettings(folder, {}), expected);

    expected.beams = 1;
    expected.sampling = {0.25F, 7, 0.5F, 0.125F, 0.0625F};
    EXPECT_EQ(MakeSettings(folder, {.sample = true}), expected);

    expected.sampling = {2, 0, 1, 0, 0.5F};
    expected.nBest = expected.noRepeatNgramSize = 5;
    expected.lengthExponent = expected.repetitionPenalty = 2;
    expected.stopRule = StopRule::Exact;
    expected.shortlist = {2, 7, 8};
    EXPECT_EQ(MakeSettings(folder, {.nBest = 5,
                                    .lengthExponent = 2,
                                    .stopRule = StopRule::Exact,
                                    .repetitionPenalty = 2,
                                    .noRepeatNgramSize = 5,
                                    .shortlist = {2, 7, 8},
                                    .sample = true,
                                    .temperature = 2,
                                    .topK = 0,
                                    .topP = 1,
                                    .minP = 0,
                                    .epsilon = 0.5F}),
              expected);
    EXPECT_EQ(Read(R"({"early_stopping": "never"})").search.stopRule, StopRule::Exact);
}

TEST(FolderSettings, CountLengthsAsBeamSearchDoes) {
    EXPECT_EQ(RequestOf(R"({"max_length": 20})").maxLength, 19);
    EXPECT_EQ(RequestOf(R"({"max_length": 20, "max_new_tokens": 30})").maxLength, 30);
    EXPECT_EQ(RequestOf(R"({"max_length": 20})", {.maxLength = 7}).maxLength, 7);
    EXPECT_EQ(RequestOf("{}", {.maxLength = 7, .maxLengths = {8}}).maxLength, 8);
    EXPECT_EQ(RequestOf("{}").maxLength, 256);
    EXPECT_EQ(RequestOf("{}", {}, Phrase(200, 5)).maxLength, 400);
    EXPECT_EQ(RequestOf("{}", {.minLength = 300}).maxLength, 300);

    EXPECT_EQ(RequestOf(R"({"min_length": 9})").minLength, 9);
    EXPECT_EQ(RequestOf(R"({"min_length": 9, "min_new_tokens": 4})").minLength, 5);
    EXPECT_EQ(RequestOf(R"({"min_length": 9})", {.minLength = 0}).minLength, 0);
    EXPECT_EQ(RequestOf("{}", {.minLength = 1, .minLengths = {2}}).minLength, 2);
}

TEST(FolderSettings, TheForcedFirstTokenIsAPrefix) {
    const std::string forced = R"({"forced_bos_token_id": 0, "forced_eos_token_id": 2})";
    EXPECT_EQ(RequestOf(forced).prefix, Phrase{0});
    EXPECT_EQ(RequestOf(forced, {.prefixes = {Phrase{}}}).prefix, Phrase{0});
    EXPECT_EQ(RequestOf(forced, {.prefixes = {{8, 9}}}).prefix, (Phrase{8, 9}));
    EXPECT_EQ(RequestOf(forced, {.maxLength = 1}).prefix, Phrase{});

    const std::string old = R"({"force_bos_token_to_be_generated": true, "bos_token_id": 6})";
    EXPECT_EQ(Read(old, true).firstWord, 6);
    EXPECT_EQ(Read(old, false).firstWord, std::nullopt);
}

TEST(FolderSettings, APrefixMayHoldAnEndTokenOnlyLast) {
    const std::string fields = R"({"eos_token_id": [3, 7]})";
    EXPECT_REFUSED(RequestOf(fields, {.prefixes = {{3, 40}}}),
                   "sentence 0: the prefix holds the end token 3 at index 0 but may hold it only last. Leave "
                   "out the decoder's start token");
    EXPECT_REFUSED(RequestOf(fields, {.prefixes = {{40, 7, 7}}}), "the end token 7 at index 1");
    EXPECT_EQ(RequestOf(fields, {.prefixes = {{40, 7}}}).prefix, (Phrase{40, 7}));
}

TEST(FolderSettings, OneThatAnOptionContradictsIsNamed) {
    const FolderSettings folder =
        Read(R"({"eos_token_id": [2, 7], "forced_eos_token_id": 9, "num_return_sequences": 3})");
    EXPECT_REFUSED(MakeSettings(folder, {.beams = 2}), "the folder's num_return_sequences is 3");
    EXPECT_EQ(MakeSettings(folder, {.beams = 2, .nBest = 2}).nBest, 2);
    EXPECT_EQ(MakeSettings(folder, {.sample = true}).nBest, 3);
    EXPECT_REFUSED(MakeSettings(folder, {.shortlist = {2, 9}}),
                   "shortlist lacks 7 but must hold it, as it is the folder's eos_token_id");
    EXPECT_REFUSED(MakeSettings(folder, {.shortlist = {2, 7}}), "the folder's forced_eos_token_id");
    EXPECT_NO_THROW(MakeSettings(folder, {.shortlist = {9, 7, 2}}));
}

TEST(FolderSettings, MayBanTheSourcesNgrams) {
    const std::string fields = R"({"encoder_no_repeat_ngram_size": 2})";
    EXPECT_EQ(RequestOf(fields, {.bannedSequences = {{{1, 1}}}}, {4, 5, 6, 100, 7}).bannedSequences,
              (std::vector<Phrase>{{1, 1}, {4, 5}, {5, 6}}));
    EXPECT_TRUE(RequestOf(fields).bannedSequences.empty());
}

TEST(FolderSettings, ThoseThatKbestLacksAreNamed) {
    for (const char* fields :
         {R"({"begin_suppress_tokens": [4]})", R"({"num_beam_groups": 2})",
          R"({"sequence_bias": [[[4], 1.0]]})", R"({"max_time": 1})", R"({"forced_eos_token_id": [1, 2]})",
          R"({"forced_decoder_ids": [[1, 4]]})", R"({"encoder_repetition_penalty": 1.2})",
          R"({"cache_implementation": "quantized"})", R"({"do_sample": true, "num_beams": 2})",
          R"({"next_years_setting": 1})"}) {
        EXPECT_REFUSED(Read(fields), "in settings.json, \"" + Json::parse(fields).begin().key() + "\" is ");
    }
    EXPECT_NO_THROW(Read(R"({"num_beam_groups": 1, "guidance_scale": 1.0, "sequence_bias": null})"));
}

TEST(FolderSettings, NotesOfPublishedFoldersChangeNothing) {
    const FolderSettings folder = Read(R"({
        "author": "A. Name", "generation_kwargs": {}, "replacing_rate": 0, "save_step": 7,
        "student_decoder_layers": 6, "student_encoder_layers": 12})");
    EXPECT_EQ(MakeSettings(folder, {}), MakeSettings(Read("{}"), {}));
    EXPECT_REFUSED(Read(R"({"generation_kwargs": {"num_beams": 2}})"), "generation_kwargs");
}

TEST(FolderSettings, AFilterThatKbestLacksMattersOnlyInSampling) {
    for (const std::string filter : {"typical_p", "eta_cutoff", "top_h"}) {
        const FolderSettings folder = Read("{\"" + filter + "\": 0.5}");
        EXPECT_EQ(MakeSettings(folder, {}).beams, 4);
        EXPECT_REFUSED(MakeSettings(folder, {.sample = true}), filter);
        EXPECT_REFUSED(Read("{\"" + filter + "\": 0.5, \"do_sample\": true}"), filter);
    }
}

TEST(FolderSettings, ThoseThatMakeNoSenseAreNamed) {
    for (const char* fields :
         {R"({"eos_token_id": 100})", R"({"bad_words_ids": [[100]]})", R"({"bad_words_ids": [4]})",
          R"({"max_length": 1})", R"({"num_beams": 0})", R"({"num_beams": 2.5})",
          R"({"early_stopping": "yes"})", R"({"repetition_penalty": 0})", R"({"length_penalty": 1e300})"}) {
        EXPECT_ERROR(IOError, Read(fields),
                     "settings.json: \"" + Json::parse(fields).begin().key() + "\" is ");
    }
    EXPECT_ERROR(IOError, Read(R"({"suppress_tokens": [2], "forced_eos_token_id": 2})"), "forced token 2");
}

}  // namespace kbest::test::settings
