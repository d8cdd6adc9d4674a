#include "tokenizer/languages.h"

#include <algorithm>
#include <set>

#include "unicode/characters.h"

namespace kbest::translate {
namespace {

template <class List>
std::string Joined(const List& names) {
    std::string list;
    for (const std::string& name : names) list += (list.empty() ? "" : ", ") + name;
    return list;
}

std::string Shown(const std::string& code) { return code.empty() ? "missing" : Quote(code); }

// Marian's folders also name groups of languages here, such as "ROMANCE" or "gmw".
std::string OnlyLanguage(const JsonObject& settings, const char* field) {
    const std::string code = Language::Parse(settings.Text(field).value_or("")).code;
    return code.size() == 2 ? code : "";
}

// Returns the shortest code of the language that was given, or else the model's only one.
std::string CodeOf(const std::string& given, const std::string& only, const char* side) {
    const std::string code = Language::Parse(given).code;
    if (!given.empty() && code.empty()) {
        throw InvalidArgument(MakeMessage("Translator: the ", side, " language is ", Quote(given),
                                          " but must be a code, such as de"));
    }
    if (!given.empty() && !only.empty() && code != only) {
        throw InvalidArgument(MakeMessage("Translator: the ", side, " language is ", Quote(given),
                                          " but the model has only ", only));
    }
    return given.empty() ? only : code;
}

}  // namespace

Phrase Direction::Frame(const Tokenizer& tokenizer, std::string_view text) const {
    Phrase tokens = before;
    std::ranges::copy(tokenizer.source.encode(taskPrefix + std::string(text)), std::back_inserter(tokens));
    std::ranges::copy(after, std::back_inserter(tokens));
    return tokens;
}

Languages::Languages(const Tokenizer& tokenizer, const JsonObject& config, const JsonObject& settings,
                     std::optional<std::int64_t> firstWord)
    : before_(tokenizer.before), after_(tokenizer.after) {
    for (const auto& [name, tokens] : tokenizer.tags) {
        const std::optional<Tag> tag = Tag::Parse(name);
        if (!tag || tokens.empty()) continue;
        tag_ = Tag{tag->form, {}};
        tagged_.push_back({std::string(tag->code), Language::Parse(tag->code), tokens});
        if (!tag->IsRequest() && tokens.back() == firstWord) forcedTarget_ = tag->code;
    }
    onlySource_ = OnlyLanguage(settings, "source_lang");
    if (tagged_.empty()) onlyTarget_ = OnlyLanguage(settings, "target_lang");

    if (!config.Has("task_specific_params")) return;
    const JsonObject tasks = config.Object("task_specific_params");
    for (const std::string& name : tasks.Names()) {
        const std::vector<std::string_view> words = Split(name, "_");  // translation_en_to_de
        if (words.size() != 4 || words[0] != "translation") continue;
        if (const std::optional<std::string> prefix = tasks.Object(name).Text("prefix"))
            tasks_.push_back({Language::Parse(words[1]).code, Language::Parse(words[3]).code, *prefix});
    }
}

const Languages::Tagged* Languages::Find(const std::string& code) const {
    if (const auto same = std::ranges::find(tagged_, code, &Tagged::code); same != tagged_.end())
        return &*same;
    const Language wanted = Language::Parse(code);
    const auto isWanted = [&](const Tagged& one) { return one.language.code == wanted.code; };
    const bool isAnyScript =
        !wanted.namesScript && wanted.region.empty() && std::ranges::count_if(tagged_, isWanted) == 1;
    // The same region is best, and then a tag that names none.
    const auto rank = [&](const Tagged& one) {
        const bool isScript = isAnyScript || one.language.script == wanted.script ||
                              (one.language.script == "Hang" && wanted.script == "Kore");
        if (wanted.code.empty() || !isWanted(one) || !isScript) return 0;
        return one.language.region == wanted.region ? 3 : one.language.region.empty() ? 2 : 1;
    };
    const auto best = std::ranges::max_element(tagged_, {}, rank);
    return rank(*best) > 0 ? &*best : nullptr;
}

const Languages::Tagged& Languages::Require(const std::string& code, const char* side) const {
    if (const Tagged* found = Find(code)) return *found;
    std::set<std::string> names;
    for (const Tagged& one : tagged_) {
        const std::string withScript = one.language.code + '-' + one.language.script;
        names.insert(Find(one.language.code) == &one ? one.language.code
                     : Find(withScript) == &one      ? withScript
                                                     : one.code);
    }
    throw InvalidArgument(MakeMessage("Translator: the ", side, " language is ", Shown(code),
                                      " but must be one of the model's: ", Joined(names)));
}

const Languages::Task& Languages::ChooseTask(const Direction& direction, const std::string& source,
                                             const std::string& target) const {
    std::vector<std::string> pairs;
    const bool hasOneSource =
        std::ranges::count(tasks_, tasks_[0].source, &Task::source) == std::ssize(tasks_);
    for (const Task& task : tasks_) {
        if (task.target == direction.target &&
            (task.source == direction.source || (source.empty() && hasOneSource)))
            return task;
        pairs.push_back(task.source + " to " + task.target);
    }
    throw InvalidArgument(MakeMessage(
        "Translator: the source language is ", Shown(source), " and the target language is ", Shown(target),
        ", but the model translates ", Joined(pairs), ". For another task, give its prefix"));
}

Direction Languages::Choose(const std::string& source, const std::string& target,
                            const std::optional<std::string>& taskPrefix) const {
    Direction direction{.before = before_,
                        .after = after_,
                        .taskPrefix = taskPrefix.value_or(""),
                        .targetTag = {},
                        .decoderStart = {},
                        .source = CodeOf(source, onlySource_, "source"),
                        .target = CodeOf(target, onlyTarget_, "target")};
    if (!IsText(direction.taskPrefix))
        throw InvalidArgument("Translator: the task's prefix is not UTF-8 text");
    if (!tag_) {
        if (!taskPrefix && !tasks_.empty()) {
            const Task& task = ChooseTask(direction, source, target);
            direction.taskPrefix = task.prefix;
            direction.source = task.source;
        }
        return direction;
    }
    const Phrase& targetTag = Require(target.empty() ? forcedTarget_ : target, "target").tokens;
    if (tag_->IsRequest()) {
        direction.before.insert(direction.before.end(), targetTag.begin(), targetTag.end());
        return direction;
    }
    const std::int64_t sourceTag = Require(source, "source").tokens.back();
    const auto isTag = [&](std::int64_t token) {
        return std::ranges::any_of(tagged_, [&](const Tagged& one) { return one.tokens.back() == token; });
    };
    // The first mBART ends its sources with their tag, and starts its decoder with the target's.
    const bool startsDecoder = tag_->form == Tag::Form::MBart && std::ranges::any_of(after_, isTag);
    (startsDecoder ? direction.decoderStart : direction.targetTag) = targetTag;
    std::ranges::replace_if(direction.before, isTag, sourceTag);
    std::ranges::replace_if(direction.after, isTag, sourceTag);
    return direction;
}

}  // namespace kbest::translate
