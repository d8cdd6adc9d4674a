// The target's side of a glossary: whether a translation holds a term, and how a search is to spell one.
#include <kbest/glossary.h>

#include <algorithm>

#include "glossary/atoms.h"

namespace kbest {
namespace {

using namespace translate;

// A step's time grows with the square of the alternatives.
constexpr std::size_t kMostSpeltTranslations = 16;

// The text as one folded string, with a tab at each edge of a word if `marksEdges`.
std::string Joined(const std::vector<Atom>& atoms, bool marksEdges) {
    std::string joined;
    for (const Atom& atom : atoms)
        joined += marksEdges && atom.isWord ? '\t' + atom.folded + '\t' : atom.folded;
    return joined;
}

bool Holds(std::string_view text, const std::vector<Atom>& atoms, const std::string& translation) {
    if (IsInCapitals(translation) && text.find(translation) == std::string_view::npos) return false;
    const std::vector<Atom> own = AtomsOf(translation);
    const std::string folded = Joined(own, false);
    std::size_t afterThree = 0;
    for (int i = 0; i < 3; ++i) ReadForward(folded, afterThree);
    if (own.size() > 1 || !own[0].isWord || afterThree < folded.size())
        return Joined(atoms, false).find(folded) != std::string::npos;
    // So few letters are often inside some other word by chance.
    const std::string words = Joined(atoms, true);
    return words.find('\t' + folded) != std::string::npos || words.find(folded + '\t') != std::string::npos;
}

// A tokeniser takes the start of a text for the start of a word. So this spells the text after a character
// that keeps its own tokens, and leaves those out.
Phrase SpeltAfterNoSpace(const Tokenizer::Side& side, const std::string& text) {
    for (const std::string lead : {"(", "0", "-"}) {
        const Phrase leading = side.encode(lead);
        const Phrase whole = side.encode(lead + text);
        const auto [endOfLead, rest] = std::ranges::mismatch(leading, whole);
        if (endOfLead == leading.end()) return {rest, whole.end()};
    }
    return {};
}

}  // namespace

bool GlossaryEntry::IsMetBy(std::string_view text) const {
    const std::string composed = Composed(text);
    const std::vector<Atom> atoms = AtomsOf(composed);
    return std::ranges::any_of(
        translations, [&](const std::string& one) { return !one.empty() && Holds(composed, atoms, one); });
}

Term GlossaryEntry::Spell(const Tokenizer::Side& target, bool inAnyPlace) const {
    Term spellings;
    const auto isSpelt = [&](const Phrase& tokens) {
        return !tokens.empty() && std::ranges::find(tokens, target.unknownToken) == tokens.end();
    };
    const auto add = [&](const Phrase& tokens) {
        if (isSpelt(tokens) && std::ranges::find(spellings, tokens) == spellings.end())
            spellings.push_back(tokens);
    };
    std::size_t count = 0;
    for (const std::string& text : translations) {
        const Phrase plain = target.encode(text);
        if (!isSpelt(plain)) continue;
        add(plain);
        add(target.encode(' ' + text));
        if (inAnyPlace || IsUnspaced(CharacterAt(text, 0))) add(SpeltAfterNoSpace(target, text));
        // A name such as "iPhone" keeps its small letter even at a sentence's start.
        if (inAnyPlace && !AnyCharacter(text, IsUppercase)) add(target.encode(Capitalised(text)));
        if (++count == kMostSpeltTranslations) break;
    }
    return spellings;
}

}  // namespace kbest
