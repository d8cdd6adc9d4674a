// The calls on text, with a model that writes nonsense. test/python checks what real translations keep.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <thread>

#include "translate/tiny_folder.h"

namespace kbest::test::text {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class TranslateText : public testing::Test {
protected:
    TranslateText() {
        Json pieces = Json::array();
        for (const char* piece : {"<s>", "<pad>", "</s>", "<unk>", "\u2581"}) pieces.push_back({piece, 0});
        for (const char letter : std::string_view("abcdefghilmnorstuwXZ123456789.,!"))
            pieces.push_back({std::string(1, letter), -1});
        tokenizer = Json{{"model", {{"vocab", pieces}}}}.dump();
        folder.Write("tokenizer.json", tokenizer);
        folder.Write("tokenizer_config.json", R"({"tokenizer_class": "T5Tokenizer"})");
        folder.Save();
    }

    // Pieces of words, markup, white space and bad bytes, in any order.
    static std::string RandomText(std::mt19937& random) {
        static const std::vector<std::string> parts = {"car",    "a",  "İ",  "서버", "를",  "東",   "\u0301",
                                                       "\u200B", "😀",  "²",  " ",    " ",   " ",    ". ",
                                                       "\t",     "\n", "\r", "\"",   "<b>", "<",    "</b>",
                                                       "{x}",    "%s", "`",  "www.", "- ",  "\xC3", "X1"};
        std::string text;
        for (auto count = random() % 24; count > 0; --count) text += parts[random() % parts.size()];
        return text;
    }

    TinyFolder folder;
    std::string tokenizer;
    const Glossary glossary{{{"car", {"wagen"}}, {"서버", {"São"}}}};
};

TEST_F(TranslateText, AnyTextKeepsItsLinesAndIsTheSameAloneAndStreamed) {
    const Translator translator = folder.Open();
    const TextOptions options{.glossary = glossary, .search = {.beams = 2, .nBest = 2}};
    std::mt19937 random(1);
    std::vector<std::string> texts(60);
    std::ranges::generate(texts, [&] { return RandomText(random); });
    const std::vector<TextResult> results = translator.Translate(texts, options);
    for (std::size_t i = 0; i < texts.size(); ++i) {
        EXPECT_EQ(std::ranges::count(results[i].text, '\n'), std::ranges::count(texts[i], '\n')) << texts[i];
        const TextJob job = translator.Submit(texts[i], options);
        std::string streamed;
        for (std::string piece; !(piece = job.SettledText(streamed.size())).empty();) streamed += piece;
        EXPECT_EQ(streamed, results[i].text) << texts[i];
    }
}

TEST_F(TranslateText, ASetReturnsEachJobOnceWhileOtherThreadsWaitAndCancel) {
    std::vector<TextJob> jobs;
    TextJobSet set;
    {
        // The jobs outlive their Translator.
        const Translator translator = folder.Open();
        for (std::uint64_t i = 0; i < 4; ++i)
            set.Add(i, jobs.emplace_back(translator.Submit("a car. a <b>car</b>!", {.glossary = glossary})));
    }
    const std::jthread waiting([&] { EXPECT_THAT(jobs[0].Get().text, HasSubstr("wagen")); });
    const std::jthread cancelling([&] { jobs[3].Cancel(); });
    std::vector<std::uint64_t> keys;
    for (std::vector<std::uint64_t> ended; !(ended = set.TakeEnded()).empty();)
        keys.insert(keys.end(), ended.begin(), ended.end());
    EXPECT_THAT(keys, testing::UnorderedElementsAre(0, 1, 2, 3));
    EXPECT_TRUE(jobs[1].WaitFor({}));
    EXPECT_EQ(jobs[1].Get().text, jobs[2].Get().text);
}

TEST_F(TranslateText, ASubmitterChecksItsOptionsAtOnceAndOutlivesThemAndItsTranslator) {
    const auto options = [&] {
        return TextOptions{.glossary = glossary, .targetPrefixes = {"so"}, .search = {.beams = 2}};
    };
    const auto submit = folder.Open().Submitter(options());
    for (const char* text : {"a car", "a <b>tree</b>."})
        EXPECT_EQ(submit(text).Get().text, folder.Open().Translate({text}, options())[0].text);
    EXPECT_THAT([&] { return folder.Open().Submitter({.search = {.beams = 0}}); },
                ThrowsMessage<InvalidArgument>(HasSubstr("beams")));
}

TEST_F(TranslateText, TheFirstTextsAreFinishedBeforeTheLastAreTakenApart) {
    const Tokenizer plain = folder.Open().GetTokenizer();
    Tokenizer watched = plain;
    int decoded = 0;
    int decodedBeforeLast = 0;
    watched.decode = [&](const Phrase& tokens) {
        ++decoded;
        return plain.decode(tokens);
    };
    watched.source.encode = [&](std::string_view text) {
        if (text == "last") decodedBeforeLast = decoded;
        return plain.source.encode(text);
    };
    // With so little room, the caller cannot run far ahead of the model.
    const Translator translator = folder.Open(
        {.device = "cpu", .limits = {.maxBatchRows = 1, .maxQueuedRequests = 1}, .tokenizer = watched});
    decoded = 0;
    std::vector<std::string> texts(40, "a car");
    texts.back() = "last";
    EXPECT_EQ(translator.Translate(texts, {.search = {.beams = 1, .maxLength = 3}}).size(), texts.size());
    EXPECT_GT(decodedBeforeLast, 0);
}

TEST_F(TranslateText, MarkupIsFoundWhereverItMayBegin) {
    const std::string longest(60, 'a');
    const std::vector<std::string> markup = {"<car>",
                                             "{car}",
                                             "$car",
                                             "#CAR#",
                                             "%CAR%",
                                             "`car`",
                                             "www.car.de",
                                             "ftp://car",
                                             "+car@a.de",
                                             "-car@a.de",
                                             "car." + longest + "@a.de",
                                             "/car/" + longest};
    for (const char* const before : {"", "so ", "(", "\u6771 "}) {
        EXPECT_EQ(glossary.Find(before + ("car/" + longest.substr(1))).size(), 1)
            << "a key has 64 characters";
        for (const std::string& one : markup)
            EXPECT_THAT(glossary.Find(before + one), IsEmpty()) << before << one;
    }
}

TEST_F(TranslateText, ACancelledJobHasNoText) {
    const TextJob job = folder.Open().Submit("a car");
    job.Cancel();
    EXPECT_TRUE(job.Get().isCancelled);
    EXPECT_THAT(job.Get().hypotheses, IsEmpty());
    EXPECT_EQ(job.SettledText(0), "");
}

TEST_F(TranslateText, RefusesTheListsOfTheCallsOnTokens) {
    EXPECT_THAT([&] { return folder.Open().Translate({"a"}, {.search = {.maxLengths = {3}}}); },
                ThrowsMessage<InvalidArgument>(HasSubstr("maxLengths has 1 entries but must be empty")));
}

TEST_F(TranslateText, ADamagedTokeniserIsNamedOrWorks) {
    std::mt19937 random(2);
    int refused = 0;
    for (int i = 0; i < 60; ++i) {
        std::string damaged = tokenizer;
        damaged[random() % damaged.size()] = "[]\",0a<"[random() % 7];
        folder.Write("tokenizer.json", damaged);
        try {
            EXPECT_FALSE(folder.Open().Translate({"a car"})[0].text.empty());
        } catch (const IOError& error) {
            EXPECT_THAT(error.what(), HasSubstr("tokenizer.json"));
            ++refused;
        }
    }
    EXPECT_GT(refused, 0);
}

TEST_F(TranslateText, AnyBytesAreAGlossaryOrNameTheirLine) {
    std::mt19937 random(3);
    int opened = 0;
    for (int i = 0; i < 1000; ++i) {
        try {
            const Glossary read = Glossary::Parse(RandomText(random) + '\t' + RandomText(random), "terms");
            for (const GlossaryEntry& entry : read.Entries()) {
                EXPECT_THAT(read.Find(entry.term),
                            ElementsAre(testing::Field(&Glossary::Match::entry, &entry)))
                    << entry.term;
                EXPECT_TRUE(entry.IsMetBy(entry.translations[0])) << entry.translations[0];
                ++opened;
            }
        } catch (const InvalidArgument& error) {
            EXPECT_THAT(error.what(), testing::ContainsRegex("^Glossary: line [0-9]+ of terms "));
        }
    }
    EXPECT_GT(opened, 50);
}

}  // namespace kbest::test::text
