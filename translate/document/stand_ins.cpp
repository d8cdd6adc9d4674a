#include "document/stand_ins.h"

#include <algorithm>
#include <utility>

namespace kbest::translate {
namespace {

using Tags = std::vector<StandIn::Tag>;

// Whether a hidden part and the character beside it belong together in the translation too. `isInside` is for
// the side of a tag that faces its partner.
bool Joins(char32_t neighbour, bool isInside) {
    return neighbour != 0 && (isInside ? !IsSpace(neighbour) : IsLetterOrDigit(neighbour));
}

bool IsOfKind(const Hidden& hidden, Markup::Kind kind) {
    return hidden.markup != nullptr && hidden.markup->kind == kind;
}

// The tags that are left when each pair that nests is taken out.
Tags Unpaired(const std::vector<const StandIn*>& order) {
    Tags left;
    for (const StandIn* standIn : order) {
        for (const StandIn::Tag& tag : standIn->tags) {
            if (tag.closes && !left.empty() && left.back() == StandIn::Tag{false, tag.name}) {
                left.pop_back();
            } else {
                left.push_back(tag);
            }
        }
    }
    return left;
}

// `order` has the stand-ins as the translation does.
void MendNesting(std::vector<const StandIn*>& order) {
    std::vector<const StandIn*> original = order;
    std::ranges::sort(original);
    if (Unpaired(order) == Unpaired(original)) return;
    const auto isFree = [](const StandIn* standIn) { return Unpaired({standIn}).empty(); };
    std::erase_if(original, isFree);
    auto next = original.begin();
    for (const StandIn*& standIn : order) {
        if (!isFree(standIn)) standIn = *next++;
    }
}

}  // namespace

std::vector<std::string> SpellableNames(const Tokenizer& tokenizer) {
    std::vector<std::string> names;
    // Letters that begin few words come first.
    for (const char letter : std::string_view("XZYQKWBT")) {
        for (char digit = '1'; digit <= '9'; ++digit) {
            const std::string name = {letter, digit};
            if (std::ranges::count(tokenizer.source.encode(name), tokenizer.source.unknownToken) == 0 &&
                Trimmed(tokenizer.decode(tokenizer.target.encode(name))) == name)
                names.push_back(name);
        }
    }
    return names;
}

std::optional<Wording> Wording::Make(std::string_view line, Span sentence, const std::vector<Hidden>& hidden,
                                     const std::vector<std::string_view>& names) {
    std::string text;
    std::vector<StandIn> standIns;
    const std::string_view own = line.substr(0, sentence.end);
    std::size_t done = sentence.begin;
    for (const Hidden& part : hidden) {
        const std::string_view between = Span{done, part.span.begin}.Of(line);
        if (standIns.empty() || !Trimmed(between).empty()) {
            if (standIns.size() == names.size()) return std::nullopt;
            if (!standIns.empty() && standIns.back().joinsRight) text += ' ';
            const char32_t before = CharacterBefore(between, between.size());
            standIns.push_back({.name = std::string(names[standIns.size()]),
                                .text = {},
                                .tags = {},
                                .joinsLeft = Joins(before, IsOfKind(part, Markup::Kind::ClosingTag))});
            text.append(between).append(standIns.back().joinsLeft ? " " : "").append(standIns.back().name);
        } else {
            standIns.back().text += between;
        }
        StandIn& standIn = standIns.back();
        standIn.text += part.text;
        standIn.joinsRight = Joins(CharacterAt(own, part.span.end), IsOfKind(part, Markup::Kind::OpeningTag));
        if (IsOfKind(part, Markup::Kind::OpeningTag) || IsOfKind(part, Markup::Kind::ClosingTag))
            standIn.tags.push_back({IsOfKind(part, Markup::Kind::ClosingTag), part.markup->name});
        done = part.span.end;
    }
    if (!standIns.empty() && standIns.back().joinsRight) text += ' ';
    text += own.substr(done);
    return Wording{std::move(text), std::move(standIns)};
}

std::string Wording::Disguise(std::string words) const {
    for (const StandIn& standIn : standIns) {
        if (const std::size_t found = words.find(standIn.text); found != std::string::npos)
            words.replace(found, standIn.text.size(),
                          (standIn.joinsLeft ? " " : "") + standIn.name + (standIn.joinsRight ? " " : ""));
    }
    return words;
}

std::vector<const StandIn*> Wording::MissingFrom(std::string_view translation) const {
    std::vector<const StandIn*> missing;
    for (const StandIn& standIn : standIns) {
        if (translation.find(standIn.name) == std::string_view::npos) missing.push_back(&standIn);
    }
    return missing;
}

std::string Wording::Restore(std::string translation) const {
    for (const StandIn* standIn : MissingFrom(translation)) translation += ' ' + standIn->name;

    // The translation is the first of `between`, the first stand-in, the second of `between`, and so on.
    std::vector<const StandIn*> order;
    std::vector<std::string> between(1);
    for (std::string_view rest = translation; !rest.empty();) {
        const auto found =
            std::ranges::find_if(standIns, [&](const StandIn& one) { return rest.starts_with(one.name); });
        if (found == standIns.end()) {
            between.back() += rest[0];
        } else if (std::ranges::count(order, &*found) == 0) {
            order.push_back(&*found);
            between.emplace_back();
        } else if (between.back().ends_with(' ')) {
            between.back().pop_back();
        }
        rest.remove_prefix(found == standIns.end() ? 1 : found->name.size());
    }
    MendNesting(order);

    std::string restored = between[0];
    for (std::size_t i = 0; i < order.size(); ++i) {
        if (order[i]->joinsLeft && restored.ends_with(' ')) restored.pop_back();
        const bool losesSpace = order[i]->joinsRight && between[i + 1].starts_with(' ');
        restored.append(order[i]->text).append(between[i + 1], losesSpace ? 1 : 0);
    }
    return restored;
}

}  // namespace kbest::translate
